// Package kube is what the controller needs from Kubernetes, as plain types and
// small interfaces. It imports neither client-go nor Helm, so that a cluster is
// cheap to simulate.
package kube

import (
	"context"
	"errors"
)

// Errors that callers tell apart with errors.Is.
var (
	// ErrNotFound says that the object does not exist.
	ErrNotFound = errors.New("not found")
	// ErrConflict says that the object is no longer at the version that the caller read.
	ErrConflict = errors.New("changed by another writer")
)

// SystemNamespace is where Kubernetes and hkctl keep their own objects.
const SystemNamespace = "kube-system"

// Connector opens clusters.
type Connector interface {
	// Connect does not wait for the API server; Identity tells whether it answers.
	// What the Cluster does in the background ends with ctx.
	Connect(ctx context.Context, kubeconfig []byte) (Cluster, error)
}

// Cluster is one Kubernetes cluster. It is safe for concurrent use, and
// outlives restarts of the API server.
type Cluster interface {
	// Identity returns the UID of the kube-system namespace. It always asks the
	// API server, so it doubles as a liveness probe.
	Identity(ctx context.Context) (string, error)

	Nodes
	Secrets
	Leases
	Releases
	Manifests
	Losses
	Workloads
	Accounts
	Copies
}
