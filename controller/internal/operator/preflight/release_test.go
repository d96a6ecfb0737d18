package preflight_test

import (
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/lab/hetzner"
)

func TestWhatAChannelLeadsToIsChecked(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.stable = "v1.18.2-rc3+k3s1"
		w.run("k3s-release-unsuitable k3s.version")
		w.stable, w.cluster.K3s.Version = "v1.34.3+k3s1", "v1.35"
		w.run("k3s-release-unsuitable k3s.version")
	})
}

func TestAddonsAreCheckedAgainstTheResolvedRelease(t *testing.T) {
	inWorld(t, hetzner.Options{}, func(w *world) {
		w.stable = "v1.37.1+k3s1"
		onNewest, _ := w.run("addon-older-than-k3s k3s.version")
		w.cluster.Addons = map[spec.AddonName]spec.Addon{spec.AddonRancher: {Enabled: spec.On}}
		w.run("addon-needs addons.rancher", "addon-older-than-k3s k3s.version")

		// What counts is the release that the cluster keeps, not where the channel is now.
		w.stable = "v1.36.3+k3s1"
		w.previous, _ = w.run()
		w.stable = "v1.37.1+k3s1"
		w.run()
		w.stable, w.previous = "v1.36.3+k3s1", onNewest
		w.run("addon-needs addons.rancher", "addon-older-than-k3s k3s.version")
	})
}
