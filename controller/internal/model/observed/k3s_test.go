package observed

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func TestExitFromBeforeTheClockWasSetBackIsOver(t *testing.T) {
	now := time.Now()
	started := timestamppb.New(now.Add(-time.Minute))
	for exitAt, failing := range map[time.Duration]bool{-time.Second: true, time.Hour: false} {
		agent := Agent{HeardAt: now, Exit: Exit{At: now.Add(exitAt), Cause: "leaderelection lost"}, Health: &hkctlv1.NodeHealth{
			Clock: timestamppb.New(now),
			Units: []*hkctlv1.UnitHealth{{Name: layout.K3sServerUnit, ActiveState: "active", SubState: "running", Since: started, StartedAt: started}},
		}}
		if got := agent.K3sFailing(now); got != failing {
			t.Errorf("an exit at %s from now: failing is %t", exitAt, got)
		}
	}
}
