package kube

import (
	"context"
	"time"
)

// Secrets stores Secrets, by compare and swap.
type Secrets interface {
	// GetSecret returns ErrNotFound if there is none.
	GetSecret(ctx context.Context, namespace, name string) (Secret, error)
	// PutSecret creates the Secret if its Version is empty and otherwise replaces
	// that version. It returns what is stored, or ErrConflict if the Secret
	// already exists, has changed or is gone.
	PutSecret(ctx context.Context, secret Secret) (Secret, error)
	// SecretNames lists the Secrets that have a label, whatever its value, without fetching their data.
	SecretNames(ctx context.Context, namespace, label string) ([]string, error)
	// DeleteSecret succeeds if the Secret is already gone.
	DeleteSecret(ctx context.Context, namespace, name string) error
}

// Secret is an opaque Kubernetes Secret, of at most 1 MiB.
type Secret struct {
	Namespace string
	Name      string
	// Version is its resourceVersion.
	Version     string
	Labels      map[string]string
	Annotations map[string]string
	Data        map[string][]byte
}

// Leases stores Leases, with the same rules and errors as Secrets.
type Leases interface {
	GetLease(ctx context.Context, namespace, name string) (Lease, error)
	PutLease(ctx context.Context, lease Lease) (Lease, error)
}

// Lease is a coordination.k8s.io Lease.
type Lease struct {
	Namespace string
	Name      string
	// Version is its resourceVersion.
	Version string
	Holder  string
	// Duration is stored in whole seconds.
	Duration    time.Duration
	Acquired    time.Time
	Renewed     time.Time
	Transitions int32
}
