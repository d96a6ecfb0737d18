package scenarios

import (
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab"
)

func TestFileAndFloatingIPOutliveTheirServer(t *testing.T) {
	Long(t)
	w := Start(t, lab.Options{Machines: lab.Systemd})
	const file = `version: 1
name: prod
control_planes: [{name: cp, type: cx23, location: fsn1}]
workers:
  - {name: db, type: cx23, location: fsn1, floating_ip: true, volumes: [{name: data, size: 10G, mount: /var/data}]}
` + lean
	w.Apply(file)
	first, _ := w.API.Server("prod-db-1")
	// With no sync, only a clean shutdown is sure to bring this to the volume.
	w.on(first.Name, "sh", "-c", "echo rows >/var/data/file")
	expectSlotOn := func(name string) {
		t.Helper()
		w.ExpectServers("prod-cp-1", name)
		server, _ := w.API.Server(name)
		address := first.FloatingIPs[0]
		if len(server.FloatingIPs) != 1 || server.FloatingIPs[0] != address {
			t.Fatalf("%s has the floating IPs %v, want %s", name, server.FloatingIPs, address)
		}
		w.Eventually("the address on its interface", func() bool {
			return strings.Contains(w.on(name, "ip", "address", "show", "eth0"), address.String()+"/32")
		})
		if got := w.on(name, "cat", "/var/data/file"); strings.TrimSpace(got) != "rows" {
			t.Fatalf("the file on %s holds %q", name, got)
		}
		w.Hkctl("plan", "--exit-code").Expect(0)
	}

	w.Hkctl("node", "replace", "prod-db-1", "--yes").Expect(0, "takes over the volume data")
	expectSlotOn("prod-db-2")

	second, _ := w.API.Server("prod-db-2")
	deletion, _, err := w.API.Client().Server.DeleteWithResult(t.Context(), &hcloud.Server{ID: second.ID})
	if err == nil {
		err = w.API.Client().Action.WaitFor(t.Context(), deletion.Action)
	}
	if err != nil {
		t.Fatal(err)
	}
	w.Apply(file)
	expectSlotOn("prod-db-3")

	third, _ := w.API.Server("prod-db-3")
	w.Apply(strings.Replace(file, "db, type: cx23", "db, type: cx33", 1))
	expectSlotOn("prod-db-3")
	if resized, _ := w.API.Server("prod-db-3"); resized.ID != third.ID || resized.Cores <= third.Cores {
		t.Errorf("server %d with %d cores became server %d with %d", third.ID, third.Cores, resized.ID, resized.Cores)
	}
}
