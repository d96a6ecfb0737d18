package virtual

import (
	"strings"
	"testing"
)

func TestReplacementWithNoRoomComesAfterTheDeletion(t *testing.T) {
	for limit, c := range map[string]struct {
		controlPlanes, workers int
		settings               string
	}{
		"the pod range":     {3, 1, "network: {pod_cidr: 10.42.0.0/22}"},
		"the subnet":        {1, 3, "network: {subnet: 10.0.0.0/29}\ningress: {load_balancer: {enabled: true}}"},
		"a placement group": {1, 10, ""},
	} {
		t.Run(limit, func(t *testing.T) {
			inWorld(t, func(w world) {
				file, most := cluster(c.controlPlanes, c.workers, c.settings), c.controlPlanes+c.workers
				w.Apply(file)
				replace := func(name string) {
					result := w.Hkctl(w.t.Context(), "node", "replace", name, "--yes")
					if w.expectText(result.Stderr, []string{"deleted before its replacement is made, since " + limit}, nil); result.Status != 0 {
						w.t.Fatalf("%+v", result)
					}
				}
				w.throughout("no server is one too many", func() bool { return len(w.API.Servers()) <= most }, func() {
					if replace("prod-general-1"); c.controlPlanes == 1 {
						return
					}
					replace("prod-cp-1")
					w.Apply(strings.NewReplacer("name: cp", "name: main", "name: general", "name: web").Replace(file), "--allow-delete")
				})
				w.awaitReady()
				if status := w.status(); len(status.Nodes) != most {
					w.t.Errorf("%+v", status)
				}
			})
		})
	}
}
