package rollout

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/k3srelease"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/k3sversion"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// followChannel makes a revision with the channel's release, or with the next minor on the way to it.
func (r *run) followChannel(ctx context.Context) error {
	view := r.Store.View()
	current := view.Current().GetK3S()
	running, _ := k3sversion.Parse(current.GetVersion())
	if _, pinned := k3sversion.Parse(current.GetRequested()); pinned {
		return nil
	}
	source := k3srelease.Source{Channels: view.GetEndpoints().GetK3SChannels(), Downloads: view.GetEndpoints().GetK3SReleases(), Transport: r.Transport}
	release, err := source.Resolve(ctx, current.GetRequested())
	target, _ := k3sversion.Parse(release.GetVersion())
	// etcd may need the newest patch of this minor before the next minor.
	for _, minor := range []int{running.Minor, running.Minor + 1} {
		if err != nil || target.Minor <= minor {
			break
		}
		var step *hkctlv1.K3SRelease
		if step, err = source.Resolve(ctx, fmt.Sprintf("v%d.%d", running.Major, minor)); err == nil {
			if version, _ := k3sversion.Parse(step.GetVersion()); version.Compare(running) > 0 {
				release, target = step, version
			}
		}
	}
	if err != nil {
		// The cluster is none the worse for it, and the next hour tries again.
		f := finding.Explain(err, finding.K3sReleaseUnreachable)[0]
		r.Events.Add(&hkctlv1.Event{Kind: "channel-unreadable", Severity: hkctlv1.Severity_SEVERITY_WARNING, Message: f.GetMessage()})
		return nil
	}
	if target.Compare(running) <= 0 || target.Minor > running.Minor+1 {
		return nil
	}
	// A patch release cannot change whether a chart accepts it.
	for _, f := range catalogue.CheckRelease(view.Spec, release.GetVersion()) {
		if target.Minor > running.Minor && f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR {
			message := fmt.Sprintf("k3s stays at %s, since the channel %s has moved too far: %s", current.GetVersion(), current.GetRequested(), f.GetMessage())
			r.Events.Add(&hkctlv1.Event{Kind: "channel-held", Severity: hkctlv1.Severity_SEVERITY_WARNING, Message: message})
			return nil
		}
	}
	release.Requested = current.GetRequested()
	r.Events.Infof("channel-moved", "", "the channel %s has moved, so k3s goes from %s to %s", current.GetRequested(), current.GetVersion(), release.GetVersion())
	return r.Store.Update(ctx, func(next *hkctlv1.Record) error {
		if base := record.Current(next); base.GetNumber() == view.Current().GetNumber() {
			revision := proto.CloneOf(base)
			revision.Number, revision.K3S, revision.Author, revision.Time, revision.Unattended = base.GetNumber()+1, release, "the k3s channel", timestamppb.Now(), true
			next.Revisions = append(next.Revisions, revision)
		}
		return nil
	})
}
