package scenarios

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab"
)

func TestStockImageNeedsNoSnapshot(t *testing.T) {
	t.Parallel()
	w := Start(t, lab.Options{NoSnapshots: true})
	w.Write("cluster.yaml", clusterFile("prod", 3, 1))
	w.Hkctl("apply", "--yes").Expect(2, "hkctl image build")
	w.Apply(clusterFile("prod", 3, 1)+"os: debian-12\n").Expect(0, "uploading hk-controller to prod-cp-1", "4 nodes")
}

func TestPrivateOnlyClusterIsReachedThroughItsLoadBalancer(t *testing.T) {
	t.Parallel()
	for _, system := range []string{"microos", "debian-13"} {
		t.Run(system, func(t *testing.T) {
			w := sim(t)
			w.Apply(strings.ReplaceAll(clusterFile("prod", 1, 1), "count:", "public_ipv4: false, public_ipv6: false, count:") +
				"api: {load_balancer: {enabled: true}}\nnetwork: {nat: {type: cx23}}\nos: " + system + "\n")
			w.ExpectServers("prod-cp-1", "prod-general-1", "prod-nat-1")
			if node := w.Status().Node("prod-cp-1"); !node.Ready || node.PublicIP != "" {
				t.Errorf("got %+v", node)
			}
		})
	}
}

func TestSoldOutTypeUsesItsFallback(t *testing.T) {
	w := sim(t)
	w.Fault("sold-out-unlisted", "cx23")
	// The first server's fallback has another architecture, and so other programs to pin.
	file := strings.ReplaceAll(clusterFile("prod", 1, 1), "count:", "fallback: [{type: cax11}], count:") + "os: debian-13\n"
	for _, node := range Decode[Status](w.Apply(file, "-o", "json")).Nodes {
		if node.ServerType != "cax11" || !node.Ready {
			t.Errorf("got %+v", node)
		}
	}
}

func TestQuotaStopsAtOnceAndResumesLater(t *testing.T) {
	t.Parallel()
	for _, quota := range []string{"0", "2"} {
		t.Run("of "+quota, func(t *testing.T) {
			w := sim(t)
			w.Fault("quota", quota)
			w.Write("cluster.yaml", clusterFile("prod", 1, 3))
			stopped := w.Hkctl("apply", "--yes", "-o", "json").Expect(1)
			stopped.Finding("quota-exceeded")
			if left := stopped.Finding("apply-unfinished"); !strings.Contains(left.Message, "EUR a month") || !strings.Contains(left.Fix, "hkctl apply") {
				t.Errorf("got %+v", left)
			}
			w.Fault("heal")
			w.Hkctl("apply", "--yes").Expect(0)
			w.ExpectServers("prod-cp-1", "prod-general-1", "prod-general-2", "prod-general-3")
		})
	}
}

func TestFirstServerThatNeverAnswersIsNamed(t *testing.T) {
	t.Parallel()
	w := Start(t, lab.Options{Delays: lab.Delays{Boot: time.Hour}})
	w.Write("cluster.yaml", clusterFile("prod", 1, 1))
	found := w.With("HKCTL_BOOT_TIMEOUT=2s").Hkctl("apply", "--yes", "-o", "json").Expect(1).Finding("first-server-silent")
	if found.Node != "prod-cp-1" || !strings.Contains(found.Message, "Hetzner says") || !strings.Contains(found.Fix, "request-console prod-cp-1") {
		t.Errorf("got %+v", found)
	}
	w.Hkctl("doctor").Expect(1, "first apply has not finished")

	w.Write("cluster.yaml", strings.Replace(clusterFile("prod", 1, 1), "name: cp", "name: renamed", 1))
	w.Hkctl("apply", "--yes", "-o", "json").Expect(2).Finding("first-apply-changed")
	w.ExpectServers("prod-cp-1", "prod-general-1")
}

func TestDestroyLeavesNothingAndNeedsOnlyTheTokenAndTheName(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 2) + "api: {load_balancer: {enabled: true}}\n")
	before := w.API.Resources()
	w.Hkctl("destroy").Expect(2, "--yes")
	if !slices.Equal(before, w.API.Resources()) {
		t.Fatal("an unconfirmed destroy deleted something")
	}
	w.Fault("power-off", "prod-cp-1")
	w.Write("cluster.yaml", "name: prod\nworkers: [{oops\n")
	w.With("HKCTL_HOME="+t.TempDir()).Hkctl("destroy", "--yes").Expect(0, "Destroyed cluster prod")
	if left := w.API.Resources(); len(left) > 0 {
		t.Errorf("left %v", left)
	}
	w.Hkctl("destroy", "--yes", "--name", "prod").Expect(0, "nothing of cluster prod")

	// The credentials of the destroyed cluster are still on this machine.
	w.Apply(clusterFile("prod", 1, 0))
	w.Hkctl("doctor").Expect(0)
}

func TestDestroyKeepsVolumesUnlessTold(t *testing.T) {
	w := sim(t)
	w.Apply(clusterFile("prod", 1, 0) + "  - {name: db, type: cx23, location: fsn1, count: 1, volumes: [{name: data, size: 10GB, mount: /var/data}]}\n")
	w.Hkctl("destroy", "--yes").Expect(0, "Still there", "volume")
	if left := w.API.Resources(); len(left) != 1 || !strings.HasPrefix(left[0], "volume") {
		t.Errorf("left %v, want the volume alone", left)
	}
	w.Hkctl("destroy", "--yes", "--volumes").Expect(0)
	if left := w.API.Resources(); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestDestroyingOneOfTwoClustersTouchesNothingElse(t *testing.T) {
	w := sim(t)
	_, _, err := w.API.Client().Server.Create(t.Context(), hcloud.ServerCreateOpts{
		Name: "prod-general-9", ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"},
	})
	if err != nil {
		t.Fatal(err)
	}
	w.Apply(clusterFile("prod-2", 1, 1))
	before := w.API.Resources()
	w.Apply(clusterFile("prod", 1, 1))
	w.Hkctl("destroy", "--yes").Expect(0)
	if after := w.API.Resources(); !slices.Equal(before, after) {
		t.Errorf("the project had %v, and now has %v", before, after)
	}
	w.AwaitReady("--name", "prod-2")
}

func TestClustersOfOneNameInTwoProjectsDoNotClash(t *testing.T) {
	w := sim(t)
	elsewhere := w.With("HCLOUD_TOKEN=" + w.API.NewProjectToken())
	file := clusterFile("prod", 1, 0) + "os: debian-13\n"
	first := Decode[Status](w.Apply(file, "-o", "json")).ClusterID
	elsewhere.Hkctl("status").Expect(2, "no cluster named")
	second := Decode[Status](elsewhere.Apply(file, "-o", "json")).ClusterID
	if first == second || w.Status().ClusterID != first || elsewhere.Status().ClusterID != second {
		t.Errorf("the clusters %s and %s are mixed up", first, second)
	}
	tokenless := w.With("HCLOUD_TOKEN=")
	tokenless.Hkctl("status").Expect(2, "--cluster-id "+first, "--cluster-id "+second)
	elsewhere.Hkctl("destroy", "--yes").Expect(0)
	if status := tokenless.Status(); status.ClusterID != first {
		t.Errorf("got cluster %q, want %s", status.ClusterID, first)
	}
}

func TestApplyMendsAFirewallThatLocksTheOperatorOut(t *testing.T) {
	w := sim(t)
	file := clusterFile("prod", 1, 0)
	w.Apply(file)
	walls, err := w.API.Client().Firewall.All(t.Context())
	if err == nil {
		_, _, err = w.API.Client().Firewall.SetRules(t.Context(), walls[0], hcloud.FirewallSetRulesOpts{})
	}
	if err != nil {
		t.Fatal(err)
	}
	w.Eventually("the firewall to shut", func() bool { return w.Hkctl("doctor").Exit == 1 })
	w.Apply(file).Expect(0, "the firewall was mended")
}
