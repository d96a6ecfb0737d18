// Package addons keeps the add-ons, and the user's charts and manifests, as the
// cluster file says, and explains whichever of them is not ready.
//
// Each Secret, release, manifest and removal is a job with a goroutine of its
// own. All that must outlast the process is kept in the cluster, so a new
// controller finds everything in place and changes nothing.
package addons

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/base/notify"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Options connect a Workflow to the rest of the controller. All are required,
// and may be called from several goroutines at once.
type Options struct {
	// Version is the controller's.
	Version string
	// Event records something that happened.
	Event func(*hkctlv1.Event)
	// Redact hides the cluster's secrets, which a chart's error or a pod's log may repeat.
	Redact func(string) string
	// Changed says that Status has something new. It must not block.
	Changed func()
	// PoolUserData returns the user data of an autoscaled pool's servers; the same text for the same record.
	PoolUserData func(record *hkctlv1.Record, pool string) (string, error)
	// Targets asks Hetzner about the load balancer that the CCM made for an ingress controller's Service.
	Targets func(ctx context.Context, addon spec.AddonName, serviceUID string) (Targets, error)
	// BalancerID asks Hetzner for the load balancer that the CCM made for a Service. It returns 0 if there is none.
	BalancerID func(ctx context.Context, serviceUID string) (int64, error)
	// Claim labels the load balancer of any other Service as the cluster's. It may be nil.
	Claim func(ctx context.Context, serviceUID string) error
	// TokenRejected reports whether Hetzner refuses the cluster's token. It may be nil.
	TokenRejected func() bool
}

// Targets is the health of a load balancer's targets.
type Targets struct {
	// Missing is set if Hetzner has no such load balancer.
	Missing    bool
	BalancerID int64
	// Addresses are the load balancer's public ones, or else its private one.
	Addresses []string
	Healthy   int
	// Unhealthy names those that fail a check or have not passed one yet.
	Unhealthy []string
	// Repairs say what the CCM must do for it to carry its Service's traffic.
	Repairs []string
}

// Inputs are never changed, by the Workflow or its caller, once they are Set.
type Inputs struct {
	Record *hkctlv1.Record
	// Spec is that of the record's current revision.
	Spec *spec.Cluster
	// Cluster is nil until the API server has answered. It is compared with ==.
	Cluster kube.Cluster
}

// Status is the state of all that a Workflow manages.
type Status struct {
	// Attempt is that of the record which the rest is about.
	Attempt    uint64
	Ready      bool
	Addons     []*hkctlv1.AddonStatus
	Findings   finding.List
	WaitingFor []string
}

// Workflow is driven by Set and Run, and read with Status.
type Workflow struct {
	options Options
	// wake is for the supervisor, and the others for jobs.
	wake, progress, nodesChanged notify.Signal
	manifests                    manifestCache

	mu      sync.Mutex
	inputs  Inputs
	attempt uint64
	tasks   []*task
	// leaving holds, by key, what closes once a job that left the plan has returned.
	leaving map[string]<-chan struct{}
	nodes   nodeSummary
}

// New returns a Workflow that does nothing until it runs.
func New(options Options) *Workflow { return &Workflow{options: options} }

// Set replaces the inputs. It is cheap, and inputs that ask for nothing new cause no work in the cluster.
func (w *Workflow) Set(inputs Inputs) {
	w.mu.Lock()
	w.inputs = inputs
	w.mu.Unlock()
	w.wake.Notify()
}

// Status returns a copy of the current state.
func (w *Workflow) Status() Status {
	w.mu.Lock()
	defer w.mu.Unlock()
	status := Status{Attempt: w.attempt, Ready: len(w.tasks) > 0}
	for _, t := range w.tasks {
		if !t.state.ready {
			status.Ready = false
			status.WaitingFor = append(status.WaitingFor, t.job.name+": "+t.state.detail)
		}
		status.Findings = append(status.Findings, cloned(t.state.findings)...)
		if t.job.listed {
			status.Addons = append(status.Addons, &hkctlv1.AddonStatus{
				Name: t.job.name, Version: cmp.Or(t.inheritedVersion, t.job.version), Ready: t.state.ready, Detail: t.state.detail,
				StartedAt: timestamp(t.startedAt), ReadyAt: timestamp(t.readyAt), BalancerId: t.balancer.id, Addresses: t.balancer.addresses,
			})
		}
	}
	return status
}

func timestamp(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}

// find needs the lock.
func (w *Workflow) find(key string) *task {
	if i := slices.IndexFunc(w.tasks, func(t *task) bool { return t.job.key == key }); i >= 0 {
		return w.tasks[i]
	}
	return nil
}
