package alert

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type scene struct {
	Sight
	t       *testing.T
	tracker *Tracker
	state   *hkctlv1.Alerts
}

func newScene(t *testing.T, nodes int) *scene {
	s := &scene{t: t, tracker: NewTracker(), state: new(hkctlv1.Alerts)}
	s.Sight = Sight{Now: time.Unix(1e9, 0), Status: &hkctlv1.ClusterStatus{Ready: true}, KubernetesUp: true, Conceal: strings.TrimSpace}
	for i := range nodes {
		s.Status.Nodes = append(s.Status.Nodes, &hkctlv1.NodeStatus{Name: fmt.Sprint("n", i), Connected: true})
	}
	s.serve(true)
	return s
}

func (s *scene) serve(ready bool) {
	for _, n := range s.Status.GetNodes() {
		n.Ready = ready
	}
}

// find gives every node findings of these kinds, and no others.
func (s *scene) find(kinds ...finding.Kind) {
	s.Findings = nil
	for _, kind := range kinds {
		for _, n := range s.Status.GetNodes() {
			f := kind.Newf("%s has a fault", n.GetName())
			f.Node = n.GetName()
			s.Findings = append(s.Findings, f)
		}
	}
}

// expect lets time pass, and checks the notices of that time.
func (s *scene) expect(d time.Duration, want ...string) {
	s.t.Helper()
	s.state.Outbox = nil
	for range d / time.Second {
		s.Now = s.Now.Add(time.Second)
		s.tracker.Step(s.state, s.Sight)
	}
	var got []string
	for _, n := range s.state.GetOutbox() {
		got = append(got, fmt.Sprint(strings.TrimPrefix(n.GetKind().String(), "NOTICE_KIND_"), " ", n.GetFinding().GetCode(), " ", n.GetNodeCount()))
	}
	if !slices.Equal(got, want) {
		s.t.Fatalf("got %q, want %q", got, want)
	}
}

func TestAThousandNodesAreOneOutageWhateverItsCodeAndController(t *testing.T) {
	s := newScene(t, 1000)
	s.serve(false)
	s.find(finding.NodeUnreachable)
	s.expect(3 * time.Second)
	s.find(finding.NodeOff)
	s.expect(2*time.Second, "RAISED node-server-off 1000")
	if size := proto.Size(s.state); size > 40*1000 {
		t.Errorf("the state takes %d bytes", size)
	}
	s.tracker = NewTracker()
	s.find()
	s.expect(time.Minute)
	s.find(finding.NodeGone)
	s.expect(time.Minute)
	s.find()
	s.serve(true)
	s.expect(5*time.Second, "CLEARED node-server-off 1000")
}

func TestAnOlderErrorHidesNoOutage(t *testing.T) {
	s := newScene(t, 1)
	s.find(finding.DiskFull)
	s.expect(5*time.Second, "RAISED "+finding.DiskFull.Code+" 1")
	s.serve(false)
	s.find(finding.NodeOff)
	s.expect(10*time.Minute, "RAISED node-server-off 1")
	s.serve(true)
	s.find(finding.DiskFull)
	s.expect(10*time.Minute, "CLEARED node-server-off 1")
}

func TestANewControllerGetsTimeToFindWhatWasKnown(t *testing.T) {
	s := newScene(t, 0)
	fault := finding.List{finding.BalancerGone("the API")}
	s.Findings = fault
	s.expect(5*time.Second, "RAISED load-balancer-gone 0")
	s.tracker, s.Findings = NewTracker(), nil
	s.expect(4 * time.Minute)
	s.Findings = fault
	s.expect(time.Minute)
	s.Findings = nil
	s.expect(5*time.Second, "CLEARED load-balancer-gone 0")
}

func TestBlipsAreNotToldAndFlappingEnds(t *testing.T) {
	s := newScene(t, 1)
	cycle := func(lasts time.Duration, raised, cleared []string) {
		t.Helper()
		s.serve(false)
		s.find(finding.NodeOff)
		s.expect(lasts, raised...)
		s.serve(true)
		s.find()
		s.expect(time.Minute, cleared...)
	}
	raised, cleared := []string{"RAISED node-server-off 1"}, []string{"CLEARED node-server-off 1"}
	cycle(3*time.Second, nil, nil)
	cycle(time.Minute, raised, cleared)
	cycle(time.Minute, raised, cleared)
	cycle(time.Minute, raised, nil)
	for range 30 {
		cycle(time.Minute, nil, nil)
	}
	s.expect(flapQuiet, cleared...)
}

func TestAFullOutboxSaysWhatOneWebhookMissed(t *testing.T) {
	s, broken, sound := newScene(t, 0), Subscriber{Key: "broken"}, Subscriber{Key: "sound"}
	const faults = 300
	for i := range faults {
		f := finding.AddonNotReady.Newf("%s", strings.Repeat("\x1b\n\xff", 500))
		f.Addon = fmt.Sprint("chart", i)
		s.Findings = append(s.Findings, f)
	}
	taken := 0
	for range 60 {
		s.Now = s.Now.Add(time.Second)
		s.tracker.Step(s.state, s.Sight)
		Tidy(s.state, []Subscriber{broken, sound})
		if notices, missed := sound.Due(s.state); len(notices) > 0 {
			taken += len(notices)
			sound.Took(s.state, notices, missed)
		}
	}
	left, missed := broken.Due(s.state)
	if taken != faults || missed == 0 || len(left)+int(missed) != faults {
		t.Errorf("one took %d; the other has %d left, and missed %d", taken, len(left), missed)
	}
	if _, err := proto.Marshal(s.state); err != nil || strings.ContainsAny(left[0].GetFinding().GetMessage(), "\x1b\n") {
		t.Errorf("the text is %q: %v", left[0].GetFinding().GetMessage(), err)
	}
}
