package scenarios

import (
	"strings"
	"testing"
)

func TestControlPlanesAreResizedAndReplacedOnSystemdMachines(t *testing.T) {
	w := kubernetes(t)
	file := clusterFile("prod", 3, 0) + lean
	w.Apply(file)
	before, _ := w.API.Server("prod-cp-3")

	w.step(t, "a replacement boots with the public addresses", func(w *World, t *testing.T) {
		w.Hkctl("node", "replace", "prod-cp-3", "--yes").Expect(0)
		after, _ := w.API.Server("prod-cp-4")
		if card := w.on("prod-cp-4", "ip", "address", "show", "eth0"); after.PublicIPv6 != before.PublicIPv6 || !strings.Contains(card, before.PublicIPv4.String()+"/") {
			t.Errorf("the addresses were %s and %s, and are %s and:\n%s", before.PublicIPv4, before.PublicIPv6, after.PublicIPv6, card)
		}
	})

	w.step(t, "a change of type keeps the disks", func(w *World, t *testing.T) {
		w.on("prod-cp-1", "sh", "-c", "echo kept >/var/local-file")
		w.Apply(strings.Replace(file, "cx23", "cx33", 1))
		const types = `jsonpath={.items[*].metadata.labels.node\.kubernetes\.io/instance-type}`
		if labels, text := w.kubectlOn("prod-cp-1", "get", "nodes", "-o", types), w.on("prod-cp-1", "cat", "/var/local-file"); labels != "cx33 cx33 cx33" || !strings.Contains(text, "kept") {
			t.Errorf("the nodes' types are %q, and the file holds %q", labels, text)
		}
	})
}
