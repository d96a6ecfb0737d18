package progress

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func cluster(nodes int, phase hkctlv1.Phase) *hkctlv1.ClusterStatus {
	status := &hkctlv1.ClusterStatus{WaitingFor: []string{"the CCM"}}
	for i := range nodes {
		status.Nodes = append(status.Nodes, &hkctlv1.NodeStatus{Name: fmt.Sprint("n", i), Phase: phase})
	}
	return status
}

func TestPlainLinesSayWhatChangedAndAreNeverSilentForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		tracker := Plain(display.NewPrinter(&out, false))
		tracker.Step("booting")
		tracker.Detail("no answer")
		time.Sleep(11500 * time.Millisecond)
		tracker.Status(cluster(1, hkctlv1.Phase_PHASE_BOOTING))
		tracker.Status(cluster(1, hkctlv1.Phase_PHASE_BOOTING))
		tracker.Status(cluster(100, hkctlv1.Phase_PHASE_JOINING))
		for _, message := range []string{"for 1s", "for 2s"} {
			tracker.Findings(&hkctlv1.Finding{Severity: hkctlv1.Severity_SEVERITY_WARNING, Code: "slow", Message: message})
		}
		time.Sleep(11 * time.Second)
		tracker.Close()
		want := `[  0.0s] booting
[   10s] still booting (no answer)
[   12s] n0: booting
[   12s] 100 nodes: joining
warning: for 1s [slow]
[   22s] still waiting for: the CCM
`
		if diff := cmp.Diff(want, out.String()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestTimelineSpansEachPhaseAndLeavesOutEarlierApplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tracker := Plain(display.NewPrinter(&strings.Builder{}, false))
		defer tracker.Close()
		status := cluster(3, hkctlv1.Phase_PHASE_READY)
		for i, seconds := range [][2]time.Duration{{2, 5}, {3, 9}, {-60, -50}} {
			status.Nodes[i].Timeline = []*hkctlv1.PhaseStart{
				{Phase: hkctlv1.Phase_PHASE_BOOTING, Time: timestamppb.New(time.Now().Add(seconds[0] * time.Second))},
				{Phase: hkctlv1.Phase_PHASE_READY, Time: timestamppb.New(time.Now().Add(seconds[1] * time.Second))},
			}
		}
		tracker.Step("creating")
		time.Sleep(2 * time.Second)
		tracker.Status(status)
		time.Sleep(8 * time.Second)
		if diff := cmp.Diff([]Span{{"creating", 0, 2}, {"nodes booting", 2, 9}}, tracker.Timeline()); diff != "" {
			t.Error(diff)
		}
	})
}

func TestLiveViewFitsTheScreen(t *testing.T) {
	log := display.NewPrinter(&strings.Builder{}, false)
	view := &screen{tracker: newTracker(log), log: log, width: 60, height: 24}
	view.tracker.screen = view
	for nodes, want := range map[int]string{6: "n5", 1000: "1000 nodes"} {
		status := cluster(nodes, hkctlv1.Phase_PHASE_BOOTING)
		status.Nodes[0].Detail = "\x1b[2J" + strings.Repeat("long ", 50)
		view.tracker.Status(status)
		text := view.View().Content
		lines := strings.Split(text, "\n")
		if !strings.Contains(text, want) || strings.Contains(text, "\x1b") || len(lines) > view.height || len([]rune(lines[1])) > view.width {
			t.Errorf("with %d nodes:\n%s", nodes, text)
		}
	}
}
