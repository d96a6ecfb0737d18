package kube

import (
	"context"
	"time"
)

// Workloads observes and restarts what releases and manifests run.
type Workloads interface {
	// Health looks at the Deployments, DaemonSets, StatefulSets, Jobs, Services and Gateways among
	// the objects, and ignores the rest. It is cheap enough to call several times a second.
	Health(ctx context.Context, objects []Object) (Health, error)
	// LoadBalancers returns every Service of that type, in any namespace, that the default controller serves.
	LoadBalancers(ctx context.Context) ([]Service, error)
	// AnnotateService sets one annotation, and returns ErrNotFound for a Service that does not exist.
	AnnotateService(ctx context.Context, namespace, name, key, value string) error
	// RunningPods returns a few of a Deployment's running pods, each with the end of its log.
	RunningPods(ctx context.Context, deployment Object) ([]Pod, error)
	// RestartConsumers rolls each workload in the namespace whose pods read the
	// Secret, unless it was already restarted with this mark, and returns them.
	RestartConsumers(ctx context.Context, namespace, secret, mark string) ([]Object, error)
}

// Health is the state of a release's or manifest's objects.
type Health struct {
	Workloads []Workload
	// LoadBalancers are the Services of that type.
	LoadBalancers []Service
	Gateways      []Gateway
	// Missing are the workloads, Services and Gateways that do not exist.
	Missing []Object
}

// Workload is a Deployment, DaemonSet, StatefulSet or Job.
type Workload struct {
	Object
	Desired int
	Ready   int
	// RollingOut is set until its controller has replaced every pod of an older spec.
	RollingOut bool
	// Failure says why pods cannot be created, such as a quota or an admission rule.
	Failure string
	// Pods are those that are not ready: all of them, or a sample with the worst first.
	Pods []Pod
	// OnDownNodes counts the pods that are not ready because their node is not.
	OnDownNodes int
}

// PodReason says why a pod is not ready.
type PodReason string

// The reasons. For each, Pod.Message is Kubernetes' own explanation.
const (
	// PodStarting has nothing wrong with it so far.
	PodStarting PodReason = "starting"
	// PodUnschedulable fits no node.
	PodUnschedulable PodReason = "unschedulable"
	// PodImagePull cannot get Pod.Image.
	PodImagePull PodReason = "image-pull"
	// PodCrashing has a container that exited; see Pod.Log.
	PodCrashing PodReason = "crashing"
	// PodMisconfigured has a container that cannot be created, for want of a Secret for one.
	PodMisconfigured PodReason = "misconfigured"
)

// Pod is a pod that is not ready.
type Pod struct {
	Namespace string
	Name      string
	Node      string
	Created   time.Time
	Reason    PodReason
	Message   string
	Container string
	Image     string
	Restarts  int
	ExitCode  int
	// Log is the last lines of the container that exited.
	Log []string
}

// Service is a Service of type LoadBalancer.
type Service struct {
	Namespace string
	Name      string
	// UID is what the cloud controller manager labels its load balancer with.
	UID       string
	Addresses []string
	// Events are its recent ones, oldest first; only given while it has no address.
	Events []Event
}

// Event is a Kubernetes event.
type Event struct {
	Warning bool
	Reason  string
	Message string
	Count   int
}
