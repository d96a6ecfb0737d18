package catalogue

import (
	"slices"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func TestCheckRelease(t *testing.T) {
	rancher := func(version string, managed spec.Toggle) func(*spec.Cluster) {
		return func(c *spec.Cluster) {
			c.Addons[spec.AddonRancher] = spec.Addon{Enabled: spec.On, Version: version, Managed: managed, Values: spec.Values{"hostname": "r"}}
		}
	}
	twoImages := func(c *spec.Cluster) {
		other := burst()
		other.Name, other.OS = "other", spec.Debian13
		c.Workers = append(c.Workers, burst(), other)
	}
	const older, refused = "addon-older-than-k3s k3s.version", "addon-needs addons.rancher"
	for name, test := range map[string]struct {
		k3s    string
		change func(*spec.Cluster)
		want   []string
	}{
		"Rancher on 1.35":         {"v1.35.6+k3s1", rancher("", spec.Unset), nil},
		"Rancher on 1.36":         {"v1.36.3+k3s1", rancher("", spec.Unset), nil},
		"Rancher on 1.37":         {"v1.37.1+k3s1", rancher("", spec.Unset), []string{refused, older}},
		"a patch of an older pin": {"v1.36.3+k3s1", rancher("2.14.1", spec.Unset), []string{refused}},
		"an unknown release":      {"v1.37.1+k3s1", rancher("2.16.0", spec.Unset), []string{older}},
		"handed over":             {"v1.37.1+k3s1", rancher("", spec.Off), []string{older}},
		"below a chart's floor":   {"v1.24.1+k3s1", func(*spec.Cluster) {}, []string{"addon-needs addons.traefik"}},
		"two images on 1.33":      {"v1.33.4+k3s1", twoImages, []string{"autoscaler-config workers[2]"}},
		"two images on 1.34":      {"v1.34.3+k3s1", twoImages, nil},
	} {
		c := cluster(func(c *spec.Cluster) { test.change(c); c.K3s.Version = test.k3s })
		var got []string
		for _, f := range Check(c) {
			got = append(got, f.GetCode()+" "+f.GetPath())
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}

func TestCalicoGetsItsKindsOnceItsChartLacksThem(t *testing.T) {
	for _, test := range []struct {
		k3s, version string
		want         bool
	}{{"v1.35", "", false}, {"v1.36", "", true}, {"v1.34", "v3.33.1", true}, {"v1.36", "v3.31.7", false}} {
		c := cluster(func(c *spec.Cluster) {
			c.Network.CNI, c.Addons[spec.AddonCalico] = spec.Calico, spec.Addon{Version: test.version}
		})
		if r := releaseOf(t, c, Facts{K3sVersion: test.k3s}, spec.AddonCalico); (r.Kinds.Chart != "") != test.want {
			t.Errorf("%+v: got %+v", test, r.Kinds)
		}
	}
}
