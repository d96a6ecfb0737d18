package kube

import "context"

// Copies makes a cluster that was restored from another's backup stand alone.
type Copies interface {
	// Separate is for the time before the CCM and the CSI driver run. It may be repeated.
	//
	// The CCM finds a load balancer by its Service's UID or by BalancerName, so each such Service is made
	// again without either. Hetzner's PersistentVolumes and their attachments are dropped, and nothing at
	// Hetzner with them. Their claims, and those that are not yet bound, are made again, empty.
	Separate(ctx context.Context, separation Separation) error
}

// Separation is what Separate works from.
type Separation struct {
	// ClusterID is the second cluster's. It marks what has been made again.
	ClusterID string
	// Deployments are deleted, with their pods.
	Deployments []Object
}

const (
	// BalancerName is the annotation by which a Service takes over a load balancer.
	BalancerName = "load-balancer.hetzner.cloud/name"
	// SeparatedFor is the annotation that holds Separation.ClusterID.
	SeparatedFor = "hkctl/made-again-for"
)
