package kube

import (
	"context"
	"slices"
	"strings"
)

// Losses tells what is at stake, and changes nothing.
type Losses interface {
	// ManifestLosses returns what is lost if these manifests are applied and all others are deleted.
	ManifestLosses(ctx context.Context, wanted []ManifestRequest) ([]Loss, error)
	// Contents describes what goes with a Namespace, claim, volume or definition, in a bounded number of lines.
	Contents(ctx context.Context, object Object) ([]string, error)
	// LocalVolumes returns the PersistentVolumes whose data is on a node's own disk.
	LocalVolumes(ctx context.Context) ([]LocalVolume, error)
	// VolumesOpenedBy returns the PersistentVolumes, in any phase, that are mounted with a Secret of kube-system.
	VolumesOpenedBy(ctx context.Context, secret string) ([]DriverVolume, error)
	// AbandonedServices returns the Services that Cilium made for Gateways whose class is gone, or is no
	// longer its own. Its operator deletes them, unless it stops serving the Gateway API first.
	AbandonedServices(ctx context.Context) ([]Loss, error)
}

// Loss is an existing object that applying it again would not bring back: one that holds
// data, or a Service of type LoadBalancer, whose load balancer the CCM deletes with it.
type Loss struct {
	Object
	UID string
	// Cause is the object whose deletion brings the loss: the object itself, its Namespace or its owner.
	Cause Object
	// Retyped is set if the cause stays: a Service that gets another type, or a Gateway that gets another class.
	Retyped bool
	// Manifest names the manifest that has the cause. Only ManifestLosses sets it.
	Manifest string
}

// IsService reports whether what is lost is a Service's load balancer.
func (l Loss) IsService() bool { return l.Kind == "Service" }

// LocalVolume is a PersistentVolume that is lost with a node.
type LocalVolume struct {
	Name string
	UID  string
	// Claim is "NAMESPACE/NAME", or empty if the volume has none.
	Claim string
	// Nodes are those that may have its data: nearly always one.
	Nodes []string
}

func (v LocalVolume) String() string {
	if v.Claim == "" {
		return "the local volume " + v.Name
	}
	return "the local volume " + v.Name + " of the claim " + v.Claim
}

// DriverVolume is a PersistentVolume of a CSI driver.
type DriverVolume struct {
	Name string
	// Handle is the driver's name for it: the ID of a Hetzner volume.
	Handle string
	// Claim is "NAMESPACE/NAME", or empty if the volume never had one.
	Claim string
}

func (v DriverVolume) String() string {
	if v.Claim == "" {
		return "PersistentVolume " + v.Name
	}
	return "PersistentVolume " + v.Name + " of the claim " + v.Claim
}

// Approval holds the UIDs of the objects that may be lost. Its zero value allows none.
type Approval []string

// Check returns an *UnapprovedError unless all the losses are approved.
func (a Approval) Check(losses []Loss) error {
	refused := slices.DeleteFunc(slices.Clone(losses), func(l Loss) bool { return slices.Contains(a, l.UID) })
	if len(refused) == 0 {
		return nil
	}
	return &UnapprovedError{Losses: refused}
}

// UnapprovedError names the losses that a call did not cause, for want of their approval.
type UnapprovedError struct{ Losses []Loss }

func (e *UnapprovedError) Error() string {
	names := make([]string, len(e.Losses))
	for i, l := range e.Losses {
		names[i] = l.String()
	}
	return "the loss of " + strings.Join(names, ", ") + " is not approved"
}

// Kept returns the objects that must stay, so that none of the losses happens.
func (e *UnapprovedError) Kept() []Object {
	var kept []Object
	for _, l := range e.Losses {
		if !slices.Contains(kept, l.Cause) {
			kept = append(kept, l.Cause)
		}
	}
	return kept
}
