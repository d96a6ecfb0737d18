package virtual

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/hkctl/hkctl/lab/scenarios"
)

const autoscaled = `  - {name: burst, type: cax21, location: fsn1, autoscale: {min: 0, max: 10}, labels: {tier: burst}, taints: ["burst=yes:NoSchedule"]}
  - {name: spare, type: cx23, location: fsn1, autoscale: {min: 0, max: 2}}
`

func (w world) autoscale(pool string, size int) []string {
	w.t.Helper()
	names, err := w.Autoscale(w.t.Context(), pool, size)
	if err != nil {
		w.t.Fatal(err)
	}
	return names
}

func (w world) awaitServing(names ...string) {
	w.t.Helper()
	w.Eventually("the new nodes are Ready", func() bool {
		return !slices.ContainsFunc(names, func(name string) bool {
			node, _ := w.Sim().Datastores()[0].Kubernetes.Node(name)
			return !node.Ready || !node.Initialised()
		})
	})
}

func TestAutoscaledServersJoinOnTheirOwn(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + autoscaled)
		names := w.autoscale("burst", 6)
		w.awaitServing(names...)
		for _, name := range names {
			if node := w.kubeNode(name); node.Labels["tier"] != "burst" || len(node.Taints) != 1 || node.Taints[0].Key != "burst" {
				w.t.Errorf("%+v", node)
			}
		}
		if w.awaitReady(); len(w.status().Nodes) != 8 {
			w.t.Errorf("status: %+v", w.status())
		}

		// They are nodes like any other.
		w.Apply(cluster(1, 1) + autoscaled + morePods)
		if got := w.nodesWith("node-reconfigured"); len(got) != 8 {
			w.t.Errorf("reconfigured: %v", got)
		}
		w.autoscale("burst", 0)
		w.Eventually("the deleted ones are forgotten", func() bool { status := w.status(); return status.Ready && len(status.Nodes) == 2 })
		w.Must("destroy", "--yes")
		w.expectServers()
	})
}

func TestPoolTokenIsRefusedElsewhere(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + autoscaled)
		member, neighbour := w.autoscale("burst", 1)[0], w.autoscale("spare", 1)[0]
		w.awaitServing(member, neighbour)
		token := w.join(member).Token

		// Even with an operator's approval, it is no use outside the pool.
		for _, outsider := range []string{neighbour, "prod-general-1", "prod-cp-1"} {
			w.approve(outsider)
			_, err := w.dial(outsider, "prod-cp-1", w.newKey(), nil).enrol(token)
			w.refused("from "+outsider, err, codes.PermissionDenied, "which Hetzner does not give")
		}
		_, err := w.dial(member, "prod-cp-1", w.newKey(), nil).enrol(token)
		w.refused("from a node that has enrolled", err, codes.PermissionDenied, "already enrolled")

		w.Apply(strings.Replace(cluster(1, 1)+autoscaled, "name: prod", "name: other", 1))
		_, err = w.dial(member, "other-cp-1", w.newKey(), nil).enrol(token)
		w.refused("in another cluster", err, codes.PermissionDenied, "not one of this cluster's")
	})
}

func TestDeletedAutoscaledServerLosesItsCertificate(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + autoscaled)
		member := w.autoscale("burst", 1)[0]
		w.awaitServing(member)
		key, certificate := w.asNode(member, "prod-cp-1")
		w.autoscale("burst", 0)
		time.Sleep(2 * time.Minute)
		_, err := w.dial("prod-general-1", "prod-cp-1", key, certificate).desired(0)
		w.refused("its certificate", err, codes.Unauthenticated, "not the recorded one")
	})
}

func TestAutoscaledServerThatNeverJoinsIsAFinding(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + autoscaled + "controller: {boot_timeout: 1m}\n")
		member := w.autoscale("burst", 1)[0]
		w.Fault("never-dials", member)
		time.Sleep(70 * time.Second)
		if f := w.fails(1, "node-never-dialled", "doctor"); f.Node != member || !strings.Contains(f.Fix, "request-console "+member) {
			w.t.Errorf("%+v", f)
		}
	})
}

func TestTheAutoscalerGetsItsTimeToStartAServer(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + autoscaled)
		w.Fault("stays-off")
		member := w.autoscale("burst", 1)[0]
		time.Sleep(4 * time.Minute)
		if slices.Contains(w.nodesWith("powered-on"), member) {
			w.t.Errorf("%s was powered on under the autoscaler", member)
		}
		time.Sleep(10 * time.Minute)
		if w.awaitServing(member); !slices.Contains(w.nodesWith("powered-on"), member) {
			w.t.Errorf("%s was never powered on", member)
		}
	})
}

func TestAddonsScaleAPoolFromZero(t *testing.T) {
	inWorld(t, func(w world) {
		tainted := strings.Replace(cluster(1, 1), "type: cx33,", `type: cx33, taints: ["dedicated=web:NoSchedule"],`, 1)
		w.Apply(tainted + autoscaled)
		if nodes := w.status().Nodes; len(nodes) != 3 || nodes[2].Pool != "spare" {
			w.t.Errorf("nodes: %+v", nodes)
		}
	})
}

func TestAPoolReachesItsMaxOnWhicheverTypeIsInStock(t *testing.T) {
	const pools = `  - {name: burst, type: cax21, location: fsn1, autoscale: {min: 0, max: 4}, fallback: [{type: cx33}]}
  - {name: spare, type: cx23, location: fsn1, autoscale: {min: 0, max: 9}}
`
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + pools)
		groups, err := w.NodeGroups(w.t.Context())
		if err != nil {
			w.t.Fatal(err)
		}
		preferred, fallback := groups[0].Name, groups[1].Name
		w.awaitServing(w.autoscale(preferred, 4)...)
		if _, err := w.Autoscale(w.t.Context(), fallback, 1); err == nil || !strings.Contains(err.Error(), "allows 4 nodes") {
			w.t.Errorf("a fifth server: %v", err)
		}
		w.autoscale(preferred, 0)
		w.Eventually("the deleted ones are forgotten", func() bool { return len(w.status().Nodes) == 2 })
		time.Sleep(time.Minute)
		w.awaitServing(w.autoscale(fallback, 4)...)
		w.expect("surplus", w.nodesWith("server-surplus"))
	})
}

// Seen with cluster-autoscaler 1.36.1: its quota misses servers that are still booting.
func TestServersOverAPoolsMaxNeverJoin(t *testing.T) {
	const pool = "  - {name: burst, type: cax21, location: fsn1, autoscale: {min: 0, max: 4}, fallback: [{type: cx33}]}\n"
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + pool)
		groups, err := w.NodeGroups(w.t.Context())
		if err != nil {
			w.t.Fatal(err)
		}
		first := w.autoscale(groups[0].Name, 2)
		w.autoscale(groups[1].Name, 4)
		w.Eventually("the surplus is deleted", func() bool {
			if nodes := w.Sim().Datastores()[0].Kubernetes.AllNodes(); len(nodes) > 6 {
				w.t.Fatalf("%d nodes have joined", len(nodes))
			}
			return len(w.API.Servers()) == 6 && len(w.status().Nodes) == 6
		})
		w.awaitServing(first...)
		if w.awaitReady(); len(w.nodesWith("server-surplus")) != 2 {
			w.t.Errorf("surplus: %v", w.nodesWith("server-surplus"))
		}
	})
}

func TestRestoreOfAnOlderMaxDeletesNoServer(t *testing.T) {
	const pool = "  - {name: burst, type: cx23, location: fsn1, autoscale: {min: 0, max: %d}}\n"
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1) + fmt.Sprintf(pool, 1))
		name := w.backUp()
		w.Apply(cluster(1, 1) + fmt.Sprintf(pool, 4))
		w.awaitServing(w.autoscale("burst", 4)...)
		w.Fault("delete-server", "prod-cp-1")
		w.Must("restore", name, "--yes")
		if time.Sleep(time.Minute); len(w.API.Servers()) != 6 {
			w.t.Errorf("%d servers are left:\n%s", len(w.API.Servers()), w.Must("events"))
		}
	})
}

func TestAPoolOfOneServerFallsBack(t *testing.T) {
	const pools = `  - {name: burst, type: cax21, location: fsn1, autoscale: {min: 0, max: 1}, fallback: [{type: cx43}]}
  - {name: spare, type: cx23, location: fsn1, autoscale: {min: 0, max: 2}, taints: ["spare=yes:NoSchedule"]}
`
	inWorld(t, func(w world) {
		w.Fault("sold-out-unlisted", "cax21", "fsn1")
		w.Apply(strings.Replace(cluster(1, 1), "type: cx33,", `type: cx33, taints: ["dedicated=web:NoSchedule"],`, 1) + pools)
		if nodes := w.status().Nodes; len(nodes) != 3 || !slices.ContainsFunc(nodes, func(n scenarios.Node) bool { return n.Pool == "burst" }) {
			w.t.Errorf("nodes: %+v", nodes)
		}
	})
}
