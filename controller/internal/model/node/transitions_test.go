package node

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// everyState yields no node, and then each combination of the stored fields.
func everyState(yield func(*hkctlv1.NodeRecord) bool) {
	yield(nil)
	for bits := range 1 << 6 {
		for _, hold := range []Hold{NoHold, HoldForRecovery, HoldForRemoval} {
			set := func(bit int) bool { return bits&(1<<bit) != 0 }
			n := &hkctlv1.NodeRecord{Name: "prod-p-1", Pool: "p", Role: hkctlv1.Role_ROLE_WORKER, Retiring: set(0), Gone: set(1), Hold: string(hold)}
			if set(2) {
				n.Server = &hkctlv1.Server{Id: 1}
			}
			if set(3) {
				n.Enrolment = &hkctlv1.Enrolment{KeyHash: []byte("key")}
			}
			if set(4) {
				n.JoinedAt = timestamppb.New(now)
			}
			if set(5) {
				n.Role = hkctlv1.Role_ROLE_CONTROL_PLANE
			}
			// No transition leads to the others.
			if (n.Server != nil || !n.Gone && n.Enrolment == nil && n.JoinedAt == nil) && (hold != HoldForRemoval || n.Retiring) {
				yield(n)
			}
		}
	}
}

func TestTransitionsDoWhatTheTableSays(t *testing.T) {
	const name = "prod-p-1"
	pool := spec.Pool{Name: "p", Role: spec.RoleWorker}
	onNode := func(change func(*hkctlv1.NodeRecord) bool) func(*hkctlv1.Record) bool {
		return func(r *hkctlv1.Record) bool { return change(r.GetNodes()[name]) }
	}
	functions := map[transition]func(*hkctlv1.Record) bool{
		order: func(r *hkctlv1.Record) bool { return Order(r, pool, 1, now) },
		adopt: func(r *hkctlv1.Record) bool {
			return Adopt(r, OnServer(&hetznerdata.Server{Name: name, Server: &hkctlv1.Server{Id: 2}}, pool), 1)
		},
		admit: func(r *hkctlv1.Record) bool {
			r.Revisions = []*hkctlv1.Revision{{Number: 1}}
			return Admit(r, &hkctlv1.Invitation{Node: name, Pool: "p"}, &hkctlv1.ExternalMachine{Id: -1}, &hkctlv1.Server{}, []byte("key"), now)
		},
		place:         onNode(func(n *hkctlv1.NodeRecord) bool { return Place(n, &hkctlv1.Server{Id: 2}) }),
		enrol:         onNode(func(n *hkctlv1.NodeRecord) bool { return Enrol(n, []byte("new"), now) }),
		join:          onNode(func(n *hkctlv1.NodeRecord) bool { return Join(n, now) }),
		readmit:       onNode(func(n *hkctlv1.NodeRecord) bool { return Readmit(n, now) }),
		hold:          onNode(HoldK3s),
		leaveEtcd:     onNode(LeaveEtcd),
		release:       onNode(Release),
		lose:          onNode(Lose),
		retire:        onNode(Retire),
		cancelRemoval: onNode(CancelRemoval),
		stop:          onNode(Stop),
		forget:        func(r *hkctlv1.Record) bool { return Forget(r, name) },
	}
	for transition, want := range legal {
		got := moves{}
		for before := range everyState {
			r := &hkctlv1.Record{Name: "prod"}
			if before != nil {
				insert(r, proto.CloneOf(before))
			}
			done, after := functions[transition](r), r.GetNodes()[name]
			switch from, to := PhaseOf(before), PhaseOf(after); {
			case !done && !proto.Equal(before, after):
				t.Errorf("%s reports that it did nothing, and changed %v to %v", transition, before, after)
			case done && after == nil && HasMachine(before):
				t.Errorf("%s forgets %v, which has a machine", transition, before)
			case done && !slices.Contains(got[from], to):
				got[from] = append(got[from], to)
			}
		}
		if diff := cmp.Diff(want, got, cmpopts.SortSlices(func(a, b Phase) bool { return a < b })); diff != "" {
			t.Errorf("%s (-table +function):\n%s", transition, diff)
		}
	}
}

func TestANodeThatWasStoppedForItsRemovalIsNeverKept(t *testing.T) {
	n := &hkctlv1.NodeRecord{Role: hkctlv1.Role_ROLE_CONTROL_PLANE, Server: &hkctlv1.Server{}}
	if !Retire(n) || !Stop(n) || CancelRemoval(n) || Release(n) {
		t.Errorf("it became %s", PhaseOf(n))
	}
	if !HoldK3s(n) || !Release(n) || HoldOf(n) != HoldForRemoval {
		t.Errorf("after a recovery its hold is %q", HoldOf(n))
	}
}

func TestNamesAreNeverGivenAgain(t *testing.T) {
	r, pool := &hkctlv1.Record{Name: "prod"}, spec.Pool{Name: "p", Role: spec.RoleWorker}
	Order(r, pool, 1, now)
	Forget(r, "prod-p-1")
	ReserveName(r, "p", "prod-p-7")
	ReserveName(r, "p", "prod-p-3")
	Order(r, pool, 1, now)
	if names := slices.Collect(maps.Keys(r.GetNodes())); !slices.Equal(names, []string{"prod-p-8"}) {
		t.Errorf("the record has %v", names)
	}
}
