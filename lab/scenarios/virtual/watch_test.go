package virtual

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/lab/watch"
)

// In these tests the test itself plays a product gone wrong, which shows that the lab sees each kind of loss.

func (w world) expectUnapproved(what string, want ...watch.Kind) {
	w.t.Helper()
	var got []watch.Kind
	for _, loss := range w.TakeLosses() {
		got = append(got, loss.Kind)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("%s: the lab saw the losses %v, want %v", what, got, want)
	}
}

func TestLabSeesLossesAtHetzner(t *testing.T) {
	inWorld(t, func(w world) {
		// send returns the ID of what it made, if anything.
		send := func(program, method, path, body string) int64 {
			client := w.API.Client(hcloud.WithApplication(program, ""))
			request, err := client.NewRequest(w.t.Context(), method, path, strings.NewReader(body))
			if err == nil {
				_, err = client.Do(request, nil)
			}
			if err != nil {
				w.t.Fatalf("%s %s: %v", method, path, err)
			}
			time.Sleep(5 * time.Second)
			var newest int64
			for _, resource := range w.API.State() {
				if strings.HasPrefix(path, "/"+resource.Kind) {
					newest = max(newest, resource.ID)
				}
			}
			return newest
		}
		create := func(program, path, body string) string {
			return fmt.Sprint(path, "/", send(program, http.MethodPost, path, body))
		}
		const hkctl, ccm, console = "hkctl", "hcloud-cloud-controller", "console"
		const route, othersRoute = `{"destination": "0.0.0.0/0", "gateway": "10.0.0.2"}`, `{"destination": "10.9.0.0/24", "gateway": "10.0.0.9"}`
		network := create(hkctl, "/networks", `{"name": "n", "ip_range": "10.0.0.0/16", "subnets": [{"type": "cloud", "ip_range": "10.0.0.0/24", "network_zone": "eu-central"}]}`)
		server := create(hkctl, "/servers", `{"name": "s", "server_type": "cx23", "image": "debian-13", "location": "fsn1", "networks": [`+strings.TrimPrefix(network, "/networks/")+`]}`)
		volume := create(hkctl, "/volumes", `{"name": "v", "size": 10, "server": `+strings.TrimPrefix(server, "/servers/")+`}`)
		floating := create(hkctl, "/floating_ips", `{"type": "ipv4", "home_location": "fsn1"}`)
		primary := create(hkctl, "/primary_ips", `{"name": "p", "type": "ipv4", "location": "fsn1"}`)
		balancer := create(ccm, "/load_balancers", `{"name": "b", "load_balancer_type": "lb11", "location": "fsn1"}`)
		firewall := create(console, "/firewalls", `{"name": "f"}`)
		send(hkctl, http.MethodPost, server+"/actions/enable_backup", "")
		send(console, http.MethodPost, server+"/actions/change_protection", `{"delete": true, "rebuild": true}`)
		send(console, http.MethodPut, server, `{"labels": {"owner": "finance"}}`)
		send(hkctl, http.MethodPost, network+"/actions/add_route", route)
		send(console, http.MethodPost, network+"/actions/add_route", othersRoute)
		w.expectUnapproved("making things")

		for _, step := range []struct {
			program, method, path, body string
			want                        watch.Kind
		}{
			{hkctl, http.MethodPut, server, `{"labels": {}}`, watch.Label},
			{hkctl, http.MethodPost, server + "/actions/change_protection", `{"delete": false, "rebuild": false}`, watch.Protection},
			{hkctl, http.MethodPost, server + "/actions/disable_backup", "", watch.Backups},
			{hkctl, http.MethodPost, network + "/actions/delete_route", route, watch.Route},
			{ccm, http.MethodPost, network + "/actions/delete_route", othersRoute, watch.Route},
			{hkctl, http.MethodPost, volume + "/actions/detach", "", watch.Unmount},
			{hkctl, http.MethodDelete, volume, "", watch.Volume},
			{hkctl, http.MethodDelete, floating, "", watch.FloatingIP},
			{hkctl, http.MethodDelete, primary, "", watch.PrimaryIP},
			{ccm, http.MethodDelete, balancer, "", watch.LoadBalancer},
			{hkctl, http.MethodDelete, firewall, "", watch.Foreign},
			{hkctl, http.MethodPost, server + "/actions/rebuild", `{"image": "debian-12"}`, watch.Server},
			{hkctl, http.MethodDelete, server, "", watch.Server},
		} {
			send(step.program, step.method, step.path, step.body)
			w.expectUnapproved(step.method+" "+step.path, step.want)
		}
		if len(w.Watch.WritesToStrangers()) != 1 {
			w.t.Errorf("got %v, want the deletion of the firewall", w.Watch.WritesToStrangers())
		}
	})
}

func TestLabSeesLossesOnANode(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply("version: 1\nname: prod\ncontrol_planes: [{name: cp, type: cx23, location: fsn1, volumes: [{name: data, size: 10G, mount: /var/data}]}]\n")
		server, _ := w.API.Server("prod-cp-1")
		w.Fault("stop-agent", server.Name)
		agent, err := w.Sim().AgentHost(server.ID)
		run := func(argv ...string) {
			status, failed := agent.Commands.Run(w.t.Context(), host.Command{Argv: argv})
			if err = errors.Join(err, failed); status != 0 {
				w.t.Errorf("%v: exit status %d", argv, status)
			}
		}
		for _, path := range []string{"/var/data/table.db", "/etc/by-hand", "/srv/site/index.html"} {
			w.Sim().Host(server.ID).WriteFile(path, []byte("text"), 0o644)
		}
		run("umount", "/var/data")
		w.expectUnapproved("umount", watch.Unmount)
		run("mount", server.Volumes[0].Device, "/srv/site")
		w.expectUnapproved("mount", watch.MountOver)

		for _, path := range []string{"/etc/by-hand", "/etc/its-own"} {
			staged, failed := agent.Files.Create("/etc/staged", 0o644)
			err = errors.Join(err, failed, staged.Close(), agent.Files.Rename("/etc/staged", path))
		}
		err = errors.Join(err, agent.Files.Remove("/etc/its-own"))
		w.expectUnapproved("removing its own file")
		err = errors.Join(err, agent.Files.Remove("/etc/by-hand"))
		w.expectUnapproved("removing a file that it wrote over", watch.File)
		if err != nil {
			w.t.Fatal(err)
		}
	})
}

func TestLabSeesLossesInKubernetes(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		ctx, cluster := w.t.Context(), w.etcd().Kubernetes
		client := &kubemodel.Client{Reach: func(context.Context) (*kubemodel.Cluster, error) { return cluster, nil }}
		for name, text := range map[string]string{
			"Namespace shop":                     "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
			"PersistentVolumeClaim default/data": "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}",
			"PersistentVolume data":              "{apiVersion: v1, kind: PersistentVolume, metadata: {name: data}}",
			"CustomResourceDefinition a.b.test":  "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: a.b.test}}",
		} {
			_, err := client.ApplyManifest(ctx, kube.ManifestRequest{Name: "rogue", YAML: []byte(text)})
			if err = errors.Join(err, client.DeleteManifest(ctx, "rogue", kube.Approval{cluster.UIDOf(name)})); err != nil {
				w.t.Fatal(err)
			}
			w.expectUnapproved(name, watch.Object)
		}
		err := cluster.Create(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: local}, spec: {local: {path: /srv},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{values: [prod-general-1]}]}]}}}}`)
		if err = errors.Join(err, client.DeleteNode(ctx, "prod-general-1")); err != nil {
			w.t.Fatal(err)
		}
		w.expectUnapproved("a Node with a volume", watch.BoundVolume)
	})
}
