package diagnose_test

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func k3sStopped(name string) ct.Edit {
	return func(s *ct.Scene) {
		unit := s.Seen.Agents[name].K3s()
		unit.ActiveState, unit.RestartKey = "inactive", "key"
	}
}

func k3sStuck(name string) ct.Edit {
	return func(s *ct.Scene) { s.Seen.Agents[name].K3s().ActiveState = "activating" }
}

func diskFull(s *ct.Scene) {
	s.Seen.Agents[ct.Web1].Health.Problems = []*hkctlv1.Problem{{Cause: hkctlv1.Cause_CAUSE_DISK_FULL}}
}

func poweredOff(s *ct.Scene) {
	s.Seen.Listing.Machines[ct.Web1] = observed.Machine{Status: hetznerdata.StatusOff}
}

func TestTheLowestFaultyLayerHidesThoseAbove(t *testing.T) {
	notReady := ct.NotReady(ct.Web1)
	justOrdered := func(s *ct.Scene) { s.Nodes[ct.Web1].RequestedAt = timestamppb.New(s.Now) }
	for name, c := range map[string]struct {
		edit ct.Edit
		want finding.Kind
	}{
		"sound":                    {},
		"Kubernetes":               {notReady, finding.NodeNotReady},
		"k3s":                      {ct.All(notReady, k3sStopped(ct.Web1)), finding.K3sStopped},
		"the OS":                   {ct.All(notReady, k3sStopped(ct.Web1), diskFull), finding.DiskFull},
		"Hetzner":                  {ct.All(notReady, k3sStopped(ct.Web1), diskFull, poweredOff), finding.NodeOff},
		"a deleted server":         {ct.Gone(ct.Web1), finding.NodeGone},
		"an autoscaled one":        {edit: ct.All(ct.Gone(ct.Web1), func(s *ct.Scene) { s.Nodes[ct.Web1].NodeGroup = "group" })},
		"a silent agent":           {ct.Dead(ct.Web1), finding.NodeUnreachable},
		"an agent that restarts":   {edit: ct.Silent(ct.Web1, time.Second)},
		"a server that is booting": {edit: ct.All(ct.Booting(ct.Web1), justOrdered)},
		"one that never dialled":   {ct.Booting(ct.Web1), finding.NodeNeverDialled},
	} {
		w := ct.New(t, 1, 1, c.edit).World()
		if got := ct.Codes(w.Evidence().OfNode(w.Node(ct.Web1))); got != c.want.Code {
			t.Errorf("%s: found %q, want %q", name, got, c.want.Code)
		}
	}
}

func TestAClustersDiagnosisNamesOnlyRootCauses(t *testing.T) {
	longAgo := func(s *ct.Scene) { s.Seen.Kubernetes.Since = s.Now.Add(-2 * time.Minute) }
	for name, c := range map[string]struct {
		edit ct.Edit
		busy map[string]string
		want []finding.Kind
	}{
		"a stuck worker":                {k3sStuck(ct.Web1), nil, []finding.Kind{finding.K3sStuck}},
		"and its control plane's fault": {ct.All(k3sStuck(ct.Web1), k3sStopped(ct.CP2)), nil, []finding.Kind{finding.K3sStopped}},
		"a node that is worked on":      {ct.Dead(ct.Web1), map[string]string{ct.Web1: "rebooting"}, nil},
		"a node that is leaving":        {ct.All(ct.Dead(ct.Web1), ct.Leaving(ct.Web1)), nil, nil},
		"an API server that restarts":   {ct.APIDown, nil, nil},
		"one that stays away":           {ct.All(ct.APIDown, longAgo), nil, []finding.Kind{finding.KubernetesDown}},
		"a lost quorum":                 {ct.All(ct.APIDown, ct.Gone(ct.CP2), ct.Gone(ct.CP3)), nil, []finding.Kind{finding.EtcdNoQuorum, finding.NodeGone, finding.NodeGone}},
	} {
		got := ct.New(t, 3, 1, c.edit).World().Evidence().Cluster(nil, c.busy)
		if !slices.EqualFunc(c.want, got, finding.Kind.Is) {
			t.Errorf("%s: found %q", name, ct.Codes(got))
		}
	}
}

func TestAFaultStopsAnApplyOnlyIfNothingWillMendIt(t *testing.T) {
	instructed := func(s *ct.Scene) { s.Seen.Agents[ct.Web1].Health.HeldDigest = s.World().Desired(ct.Web1).GetDigest() }
	for name, c := range map[string]struct {
		edit   ct.Edit
		blocks bool
	}{
		"nothing will":           {instructed, true},
		"a change is on its way": {nil, false},
		"the autoscaler will":    {ct.All(func(s *ct.Scene) { s.Nodes[ct.Web1].NodeGroup = "group" }, instructed), false},
		"it is to be deleted":    {ct.All(func(s *ct.Scene) { s.Revisions[0].DeletableNodes = []string{ct.Web1} }, instructed), false},
	} {
		w := ct.New(t, 1, 1, k3sStuck(ct.Web1), c.edit).World()
		if got := w.Evidence().OfNode(w.Node(ct.Web1)); !got.Has(finding.K3sStuck) || got.Blocks() != c.blocks {
			t.Errorf("%s: found %v", name, got)
		}
	}
}
