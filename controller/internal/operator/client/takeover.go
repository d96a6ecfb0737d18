package client

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// takeoverLimit outlasts the Lease of a controller that is gone, and an election in etcd.
	takeoverLimit = 30 * time.Second
	takeoverPoll  = 500 * time.Millisecond
)

// findPastTakeover is find, but waits while all that answers is a standby that cannot reach the active controller.
// That one is most likely gone, and another takes over once its Lease has run out. It needs c.mu.
func (c *Client) findPastTakeover(ctx context.Context) (*controller, error) {
	for deadline := time.Now().Add(takeoverLimit); ; {
		found, err := c.find(ctx, slices.Concat(c.hints, c.addresses))
		if err != nil || !found.info.GetStandby() || time.Now().After(deadline) {
			return found, err
		}
		found.conn.Close()
		c.tellOfTakeover()
		if err := sleep.OrFail(ctx, takeoverPoll); err != nil {
			return nil, err
		}
	}
}

func (c *Client) tellOfTakeover() {
	if c.options.OnTakeover != nil {
		c.options.OnTakeover()
	}
}

// acrossTakeover repeats a call that found no active controller. One that only reads is also repeated if its controller is lost.
func (c *Client) acrossTakeover(ctx context.Context, onlyReads bool, call func() error) error {
	for deadline, first := time.Now().Add(takeoverLimit), true; ; first = false {
		err := call()
		leaderless := finding.In(err).Has(finding.NoActiveController)
		hadNoEffect := onlyReads || leaderless || redirectIn(err) != nil
		if status.Code(err) != codes.Unavailable || !hadNoEffect || time.Now().After(deadline) {
			return err
		}
		if leaderless {
			c.tellOfTakeover()
		}
		if !first && !sleep.For(ctx, takeoverPoll) {
			return err
		}
	}
}

func redirectIn(err error) *hkctlv1.Redirect {
	for _, detail := range status.Convert(err).Details() {
		if redirect, ok := detail.(*hkctlv1.Redirect); ok {
			return redirect
		}
	}
	return nil
}

// reads are the unary methods that change nothing.
var reads = []string{
	hkctlv1.ClusterService_Info_FullMethodName, hkctlv1.ClusterService_Describe_FullMethodName, hkctlv1.ClusterService_Plan_FullMethodName,
	hkctlv1.ClusterService_PlanRemoval_FullMethodName, hkctlv1.ClusterService_RolloutStatus_FullMethodName,
	hkctlv1.ClusterService_History_FullMethodName, hkctlv1.ClusterService_Export_FullMethodName,
	hkctlv1.AccessService_ListCredentials_FullMethodName, hkctlv1.BackupService_ListBackups_FullMethodName,
}
