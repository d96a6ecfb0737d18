package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/scenarios"
)

func TestAReleaseThatAnAddonRefusesIsNeverInstalled(t *testing.T) {
	const (
		accepted, refused = "v1.36.3+k3s1", "v1.37.1+k3s1"
		rancher           = "addons: {rancher: {enabled: true, values: {hostname: rancher.example.com}}}"
		follow            = "rollout: {follow_channel: true}"
	)
	inLab(t, lab.Options{SimReleases: []string{accepted, refused}}, func(w world) {
		w.WriteFile("cluster.yaml", cluster(1, 1, rancher, follow))
		w.fails(2, "addon-needs", "apply", "--yes")
		w.expectServers()

		w.Releases.SetChannel("stable", accepted)
		w.Apply(cluster(1, 1, rancher, follow))
		w.Releases.SetChannel("stable", refused)
		time.Sleep(65 * time.Minute)
		held := slices.ContainsFunc(w.events(), func(e scenarios.Event) bool {
			return e.Kind == "channel-held" && strings.Contains(e.Message, "rancher")
		})
		if status := w.status(); !held || status.Revision != 1 {
			t.Errorf("held: %v, %+v", held, status)
		}

		w.WriteFile("cluster.yaml", cluster(1, 1, rancher, "k3s: {version: latest}"))
		w.fails(2, "addon-needs", "plan")
	})
}
