package addons

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func TestWhatLeavesTheFileIsRemovedEvenAfterAFailover(t *testing.T) {
	inWorld(t, func(w *world) {
		w.spec.Charts, w.spec.Manifests = []spec.Chart{{Name: "web"}}, []spec.Manifest{{Name: "app", Content: "ConfigMap"}}
		w.converge()
		w.spec.Charts, w.spec.Manifests, w.spec.Addons[spec.AddonTraefik] = nil, nil, spec.Addon{Enabled: spec.Off}
		w.failOver()
		w.expectReadyWithin(time.Second)
		w.expectWrites("uninstall web", "uninstall traefik", "delete app")
	})
}

func TestHandOverDeletesNothing(t *testing.T) {
	for _, enabled := range []spec.Toggle{spec.On, spec.Off} {
		inWorld(t, func(w *world) {
			w.spec.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: spec.On}
			w.converge()
			w.spec.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: enabled, Managed: spec.Off}
			w.applyAllowingDelete()
			delete(w.spec.Addons, spec.AddonLonghorn)
			w.apply()
			w.expectReadyWithin(time.Second)
			w.expectWrites("forget longhorn")
		})
	}
}

func TestDataIsDeletedOnlyWhenAllowed(t *testing.T) {
	for name, test := range map[string]struct {
		remove func(*spec.Cluster)
		// without is written at once, and allowed only with permission.
		without, allowed []string
	}{
		"add-on":   {func(c *spec.Cluster) { clear(c.Addons) }, nil, []string{"apply hkctl:uninstall-longhorn", "uninstall longhorn"}},
		"chart":    {func(c *spec.Cluster) { c.Charts = nil }, nil, []string{"uninstall db"}},
		"manifest": {func(c *spec.Cluster) { c.Manifests = nil }, nil, []string{"delete app"}},
		"object":   {func(c *spec.Cluster) { c.Manifests[0].Content = "ConfigMap" }, []string{"apply app"}, []string{"apply app", "apply app"}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.spec.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: spec.On}
				w.spec.Charts = []spec.Chart{{Name: "db", Values: spec.Values{"claim": true}}}
				w.spec.Manifests = []spec.Manifest{{Name: "app", Content: "ConfigMap PersistentVolumeClaim"}}
				w.converge()
				test.remove(w.spec)
				w.apply()
				w.expectError(time.Second, finding.LossNotApproved, "--allow-delete")
				w.pass(refusedRetryPause / 2)
				w.expectWrites(test.without...)
				w.applyAllowingDelete()
				w.expectReadyWithin(time.Second)
				w.expectWrites(test.allowed...)
			})
		})
	}
}

func TestRenamedManifestIsClaimedBeforeTheOldOneGoes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.spec.Manifests = []spec.Manifest{{Name: "old", Content: "PersistentVolumeClaim"}}
		w.converge()
		w.spec.Manifests[0].Name = "new"
		w.apply()
		w.expectReadyWithin(time.Second)
		if got := w.takeWrites(); !slices.Equal(got, []string{"apply new", "delete old"}) {
			w.Errorf("got %q", got)
		}
	})
}

func TestObjectIsKeptUntilItsNewManifestHasIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.spec.Manifests = []spec.Manifest{{Name: "old", Content: "ConfigMap PersistentVolumeClaim"}}
		w.converge()
		w.change(func() { w.fail["apply new"] = errors.New("busy") })
		w.spec.Manifests = []spec.Manifest{{Name: "old", Content: "ConfigMap"}, {Name: "new", Content: "PersistentVolumeClaim"}}
		w.apply()
		w.expectNoErrorFor(time.Second)
		w.expectWaitingFor("old: installing failed: PersistentVolumeClaim x is kept until the manifest that it moves to is applied")
	})
}
