package recovery

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// asked returns what the recovery has asked of a node.
func asked(n *hkctlv1.NodeRecord) string {
	var all []string
	for _, operation := range n.GetOperations() {
		all = append(all, strings.TrimPrefix(operation.GetId(), operationID("now", "")))
	}
	return strings.Join(all, " ")
}

func backupOf(s *ct.Scene) *archive.Head {
	return &archive.Head{Manifest: archive.Manifest{Name: "manual", Time: s.Now.Add(-time.Minute)}, Record: s.World().Record, Token: "K10hash::server:backups"}
}

func checkPhases(t *testing.T, r *hkctlv1.Record, want map[string]node.Phase) {
	t.Helper()
	for name, phase := range want {
		if got := node.PhaseOf(r.GetNodes()[name]); got != phase {
			t.Errorf("%s is %s, want %s", name, got, phase)
		}
	}
}

func TestBeginningHoldsEveryControlPlaneAndPowersNoneOn(t *testing.T) {
	s := ct.New(t, 3, 1, ct.Leaving(ct.CP3))
	node.Ask(s.Nodes[ct.Web1], rebootOperation("earlier"))
	order{id: "now", self: ct.CP2}.begin(s.Record)
	checkPhases(t, s.Record, map[string]node.Phase{ct.CP1: node.Held, ct.CP2: node.Held, ct.CP3: node.Stopped, ct.Web1: node.InService})
	if s.Writer != ct.CP2 || s.Attempt != 2 || s.PoweredAttempt != 2 || asked(s.Nodes[ct.Web1]) != "" {
		t.Errorf("writer %s, attempt %d, powered %d, operations %q", s.Writer, s.Attempt, s.PoweredAttempt, asked(s.Nodes[ct.Web1]))
	}
}

func TestTheServerPasswordFollowsTheDataThatIsKept(t *testing.T) {
	for name, c := range map[string]struct {
		restoreReached hkctlv1.RecoveryStep
		on, want       string
	}{
		"the restore never reset etcd": {stepReset, ct.CP1, "present"},
		"it did, on this node":         {stepStart, ct.CP1, "backups"},
		"it did, on another":           {stepStart, ct.CP2, "present"},
	} {
		s := ct.New(t, 3, 0)
		order{id: "earlier", self: ct.CP1, backup: backupOf(s)}.begin(s.Record)
		s.Recovery.Step = c.restoreReached
		if (order{id: "now", self: c.on}).begin(s.Record); s.Secrets.GetK3SServerPassword() != c.want {
			t.Errorf("%s: the password is %q, want %q", name, s.Secrets.GetK3SServerPassword(), c.want)
		}
	}
}

func TestEachNodeIsRecalledAsItNeeds(t *testing.T) {
	s := ct.New(t, 3, 4, ct.Gone(ct.CP3), ct.Gone(ct.Web3), ct.Booting(ct.Web4))
	s.Nodes[ct.Web2].JoinedAt = timestamppb.New(s.Now)
	order{id: "now", self: ct.CP1, backup: backupOf(s)}.begin(s.Record)
	recallNodes(s.Record, ct.CP1)
	for name, want := range map[string]string{ct.CP1: "", ct.CP2: "wipe", ct.Web1: "restart", ct.Web2: "reboot", ct.Web3: "", ct.Web4: ""} {
		if got := asked(s.Nodes[name]); got != want {
			t.Errorf("%s is asked for %q, want %q", name, got, want)
		}
	}
	if members := s.World().Members(); len(members) != 1 || members[0].GetName() != ct.CP1 || s.Nodes[ct.CP3] != nil {
		t.Errorf("etcd's members are %v, and the lost one is %v", members, s.Nodes[ct.CP3])
	}
}

func TestAControlPlaneIsReleasedOnlyOnceWiped(t *testing.T) {
	for name, c := range map[string]struct {
		edit ct.Edit
		wipe hkctlv1.OperationState
		want node.Phase
	}{
		"wiped":          {nil, hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED, node.Joining},
		"failed":         {nil, hkctlv1.OperationState_OPERATION_STATE_FAILED, node.Held},
		"no answer":      {nil, hkctlv1.OperationState_OPERATION_STATE_UNSPECIFIED, node.Held},
		"on its way out": {ct.Leaving(ct.CP2), hkctlv1.OperationState_OPERATION_STATE_SUCCEEDED, node.Stopped},
	} {
		t.Run(name, func(t *testing.T) {
			s := ct.New(t, 2, 0, c.edit)
			order{id: "now", self: ct.CP1}.begin(s.Record)
			recallNodes(s.Record, ct.CP1)
			s.Seen.Agents[ct.CP2].Health.Operations = []*hkctlv1.OperationResult{{Id: operationID("now", "wipe"), State: c.wipe, Error: "its words"}}
			release(s.Record, s.World())
			checkPhases(t, s.Record, map[string]node.Phase{ct.CP2: c.want})
		})
	}
}

func TestARebuiltRecordLosesItsControlPlanesAndTakesBackItsWorkers(t *testing.T) {
	s := ct.New(t, 1, 1)
	ca, err := pki.NewCA(s.ClusterId)
	ct.Must(t, err)
	s.Secrets.CaCertificate, s.Secrets.CaKey = ca.Pair.Certificate, ca.Pair.Key
	server := func(id int64, name, pool string) *hetznerdata.Server {
		return &hetznerdata.Server{Server: &hkctlv1.Server{Id: id}, Name: name, Labels: map[string]string{hetznerdata.LabelPool: pool}}
	}
	own := server(7, ct.CP2, "cp")
	claim := &hkctlv1.ClaimRequest{ClusterId: s.ClusterId, Restored: s.Record, Nodes: []*hkctlv1.NodeRecord{node.OnServer(own, s.Spec.Pools()[0])}}
	r, err := Rebuilt(claim, &hkctlv1.Credential{})
	ct.Must(t, err)
	node.TakeBack(r, s.Spec, []*hetznerdata.Server{server(2, ct.Web1, "web"), own, server(8, ct.Web2, "web"), server(9, ct.CP3, "cp")}, 1, time.Now())
	checkPhases(t, r, map[string]node.Phase{ct.CP1: node.Lost, ct.CP2: node.Held, ct.CP3: node.Absent, ct.Web2: node.InService})
	if nodes := r.GetNodes(); r.GetWriter() != ct.CP2 || !node.AwaitsKey(nodes[ct.Web2]) || node.AwaitsKey(nodes[ct.Web1]) || node.AwaitsKey(nodes[ct.CP2]) {
		t.Errorf("the writer is %s, and only %s should be taken on its certificate: %v", r.GetWriter(), ct.Web2, nodes)
	}
}
