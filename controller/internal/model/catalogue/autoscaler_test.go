package catalogue

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func autoscalerInputs() AutoscalerInputs {
	return AutoscalerInputs{
		Token: "token", Infrastructure: &hkctlv1.Infrastructure{NetworkId: 1, FirewallId: 2, SshKeyId: 3},
		Images:   []*hkctlv1.Image{{Name: "microos", Arch: hkctlv1.Arch_ARCH_ARM64, Id: 10}, {Name: "debian-13", Arch: hkctlv1.Arch_ARCH_AMD64, Id: 11}},
		UserData: map[string]string{"burst": "#cloud-config\n"},
	}
}

func burst() spec.Pool {
	return spec.Pool{Name: "burst", Type: "cax21", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 10}}
}

func TestAutoscalerEnvironment(t *testing.T) {
	c := cluster(func(c *spec.Cluster) {
		pool := burst()
		pool.Labels, pool.Taints, pool.PublicIPv6 = spec.Labels{"tier": "batch"}, []spec.Taint{{Key: "batch", Value: "yes", Effect: spec.NoSchedule}}, spec.Off
		c.Workers = append(c.Workers, pool)
	})
	env, err := AutoscalerEnvironment(c, Facts{ClusterID: clusterID}, autoscalerInputs())
	if err != nil {
		t.Fatal(err)
	}
	config, err := base64.StdEncoding.DecodeString(env["HCLOUD_CLUSTER_CONFIG"])
	const images = `"imagesForArch":{"amd64":"hkctl/no-image","arm64":"10"}`
	want := `{` + images + `,"nodeConfigs":{"prod-burst-01234567":{"cloudInit":"#cloud-config\n","labels":{"hkctl/pool":"burst","kubernetes.io/os":"linux",` +
		`"node.kubernetes.io/instance-type":"cax21","tier":"batch","topology.kubernetes.io/zone":"fsn1-dc14"},` +
		`"taints":[{"key":"batch","value":"yes","effect":"NoSchedule"}],"serverLabels":{"hkctl/cluster":"` + clusterID + `"},` + images + `}}}`
	if err != nil || string(config) != want {
		t.Errorf("got %s (%v)\nwant %s", config, err, want)
	}
	delete(env, "HCLOUD_CLUSTER_CONFIG")
	want = "map[HCLOUD_FIREWALL:2 HCLOUD_NETWORK:1 HCLOUD_PUBLIC_IPV4:true HCLOUD_PUBLIC_IPV6:false HCLOUD_SERVER_CREATION_TIMEOUT:15 HCLOUD_SSH_KEY:3 HCLOUD_TOKEN:token " +
		"HKCTL_NODE_GROUPS:0:10:cax21:fsn1:prod-burst-01234567\n]"
	if got := fmt.Sprint(env); got != want {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestFallbacksRankBelowThePoolsOwnLocations(t *testing.T) {
	c := cluster(func(c *spec.Cluster) {
		pool := burst()
		pool.Location, pool.Locations, pool.Autoscale.Min = "", []string{"fsn1", "nbg1"}, 3
		pool.Fallback = []spec.Placement{{Type: "cx33", Location: "hel1"}}
		c.Workers, c.Autoscaler.ExtraArgs = append(c.Workers, pool), []string{"--v=4", "scale-down-enabled", "--startup-taint=a", "--startup-taint=b"}
	})
	r := releaseOf(t, c, Facts{ClusterID: clusterID, K3sVersion: "v1.34.3+k3s1"}, spec.AddonAutoscaler)
	for path, want := range map[string]string{
		"image.tag":          `"v1.36.1"`,
		"expanderPriorities": `{"100":["^prod-burst-01234567$","^prod-burst-01234567-1$"],"99":["^prod-burst-01234567-2$"]}`,
		"extraArgs": `{"capacity-quotas-enabled":true,"enforce-node-group-min-size":true,"expander":"priority,least-waste",` +
			`"max-failing-time":"3h20m0s","max-inactivity":"50m0s","max-node-provision-time":"30m0s","max-startup-time":"3h20m0s",` +
			`"scale-down-enabled":"true","startup-taint":"a","startup-taint_2":"b","v":"4"}`,
		"autoscalingGroups": `[{"instanceType":"cax21","maxSize":10,"minSize":2,"name":"prod-burst-01234567","region":"fsn1"},` +
			`{"instanceType":"cax21","maxSize":10,"minSize":1,"name":"prod-burst-01234567-1","region":"nbg1"},` +
			`{"instanceType":"cx33","maxSize":10,"minSize":0,"name":"prod-burst-01234567-2","region":"hel1"}]`,
	} {
		if got := encoded(t, lookup(r.Values, path)); got != want {
			t.Errorf("%s is %s\nwant %s", path, got, want)
		}
	}
}

func TestWhatTheProviderCannotDoIsRefused(t *testing.T) {
	c := cluster(func(c *spec.Cluster) {
		other := burst()
		other.Name, other.OS = "other", spec.Debian13
		c.Workers = append(c.Workers, burst(), other)
	})
	huge, imageless := autoscalerInputs(), autoscalerInputs()
	huge.UserData["burst"], imageless.Images = strings.Repeat("x", 100<<10), nil
	for _, test := range []struct {
		version string
		in      AutoscalerInputs
		want    string
	}{
		{"v1.33.4+k3s1", autoscalerInputs(), "one image"},
		{"v1.34.3+k3s1", huge, "at most 128"},
		{"v1.34.3+k3s1", imageless, "no image"},
	} {
		_, err := AutoscalerEnvironment(c, Facts{K3sVersion: test.version}, test.in)
		if !finding.In(err).Has(finding.AutoscalerConfig) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want %q", err, test.want)
		}
	}
}

func TestServersWithNoPublicInterfaceGetNoFirewall(t *testing.T) {
	c := cluster(func(c *spec.Cluster) {
		pool := burst()
		pool.PublicIPv4, pool.PublicIPv6 = spec.Off, spec.Off
		c.Workers = append(c.Workers, pool)
	})
	env, err := AutoscalerEnvironment(c, Facts{}, autoscalerInputs())
	if _, set := env["HCLOUD_FIREWALL"]; err != nil || set || env["HCLOUD_NETWORK"] != "1" {
		t.Errorf("got %v, %v", env, err)
	}
}

func TestWithoutQuotasTheGroupsAddUpToMax(t *testing.T) {
	for bounds, want := range map[spec.Autoscale][]int{
		{Min: 0, Max: 10}: {4, 3, 3, 50},
		{Min: 9, Max: 10}: {5, 4, 1, 50},
		{Min: 1, Max: 2}:  {1, 1, 0, 50},
	} {
		c := cluster(func(c *spec.Cluster) {
			pool, other := burst(), burst()
			pool.Location, pool.Locations, pool.Autoscale = "", []string{"fsn1", "nbg1"}, &bounds
			pool.Fallback = []spec.Placement{{Type: "cx33", Location: "hel1"}}
			other.Name, other.Autoscale.Max = "other", 50
			c.Workers, c.K3s.Version = append(c.Workers, other, pool), "v1.33"
		})
		var got []int
		for _, g := range newTarget(c, Facts{}).nodeGroups() {
			got = append(got, g.max)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%+v: got %v, want %v", bounds, got, want)
		}
		share := fmt.Sprintf("at most %d of cx33 in hel1", want[2])
		if found := Check(c); len(found) != 1 || found.HasError() || !slices.Contains(found[0].GetEvidence(), share) {
			t.Errorf("%+v: got %v, want a warning with %q", bounds, found, share)
		}
	}
}

func TestQuotasHoldAPoolWithFallbacks(t *testing.T) {
	const quota = `{"apiVersion":"autoscaling.x-k8s.io/v1alpha1","kind":"CapacityQuota","metadata":{"name":"hkctl-burst"},` +
		`"spec":{"limits":{"resources":{"nodes":10}},"selector":{"matchLabels":{"hkctl/pool":"burst"}}}}`
	for name, test := range map[string]struct {
		k3s, autoscaler string
		own             spec.Values
		objects, args   string
	}{
		"1.34":               {k3s: "v1.34", objects: "[" + quota + "]", args: "capacity-quotas-enabled max-startup-time"},
		"the user's objects": {k3s: "v1.36", own: spec.Values{"extraObjects": []any{values{"kind": "A"}}}, objects: `[{"kind":"A"},` + quota + "]", args: "capacity-quotas-enabled max-startup-time"},
		// An older autoscaler exits on a flag that it does not know.
		"1.33":           {k3s: "v1.33", objects: "null", args: "max-nodes-total"},
		"an old version": {k3s: "v1.35", autoscaler: "v1.35.2", objects: "null", args: "max-nodes-total"},
		"an old tag":     {k3s: "v1.35", own: spec.Values{"image": values{"tag": "v1.35.2"}}, objects: "null", args: "max-nodes-total"},
	} {
		c := cluster(func(c *spec.Cluster) {
			pool := burst()
			pool.Fallback = []spec.Placement{{Type: "cx33"}}
			c.Workers, c.K3s.Version, c.Autoscaler.Version = append(c.Workers, pool), test.k3s, test.autoscaler
			c.Addons[spec.AddonAutoscaler] = spec.Addon{Values: test.own}
		})
		r := releaseOf(t, c, Facts{}, spec.AddonAutoscaler)
		args := slices.DeleteFunc([]string{"capacity-quotas-enabled", "max-nodes-total", "max-startup-time"}, func(flag string) bool { return lookup(r.Values, "extraArgs."+flag) == nil })
		if got := encoded(t, r.Values["extraObjects"]); got != test.objects || strings.Join(args, " ") != test.args || (r.Kinds.YAML == "") != (got == "null") {
			t.Errorf("%s: got %s with %v", name, got, args)
		}
	}
}

func TestAddonsWithScratchSpaceKeepNoNode(t *testing.T) {
	for name, path := range map[spec.AddonName]string{
		spec.AddonCSI: "controller.", spec.AddonMetricsServer: "", spec.AddonSMB: "", spec.AddonTraefik: "deployment.",
	} {
		c := cluster(func(c *spec.Cluster) { c.Addons[name] = spec.Addon{Enabled: spec.On} })
		if got := lookup(releaseOf(t, c, Facts{}, name).Values, path+`podAnnotations.cluster-autoscaler\.kubernetes\.io/safe-to-evict`); got != "true" {
			t.Errorf("%s is safe to evict: %v", name, got)
		}
	}
}
