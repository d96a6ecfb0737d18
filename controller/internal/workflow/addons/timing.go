package addons

import "time"

// How often things are looked at.
const (
	// Readiness ends an apply, so it is worth noticing quickly.
	fastPoll = 250 * time.Millisecond
	slowPoll = 2 * time.Second
	// The record changes in bursts while many nodes join.
	replanPause = 50 * time.Millisecond
	// Targets cost a request of the 3,600 an hour that the whole project shares.
	fastTargetPoll = 500 * time.Millisecond
	slowTargetPoll = 30 * time.Second
	maxRetryPause  = 15 * time.Second
	// What was refused is only tried again in case the cause was outside the cluster file.
	refusedRetryPause = 5 * time.Minute
)

// How long one call may take.
const (
	readTimeout = 20 * time.Second
	// A chart's hooks may have to wait for the first worker, and then for an image.
	installTimeout = 10 * time.Minute
)

// How long something may look wrong before it is a finding.
const (
	// faultGrace outlasts a routine restart of a container.
	faultGrace = 3 * time.Second
	// dwell is how long new pods must stay ready. One with no readiness probe, such
	// as the CCM, counts as ready between its start and each of its crashes.
	dwell = 2 * time.Second
	// schedulerGrace outlasts the scheduler's longest back-off, after the last node became usable.
	schedulerGrace = 15 * time.Second
	// bootGrace is for DNS and the pod network to start, which other pods may exit without.
	bootGrace = time.Minute
	// persistentAfter covers three tries by a kubelet. What fails for longer stops an apply.
	persistentAfter = 45 * time.Second
	// newTargetGrace is for the CCM to add a new node to a load balancer by itself.
	newTargetGrace = 5 * time.Second
	// targetGrace covers several of Hetzner's health checks, at their default of 15 seconds.
	targetGrace = 90 * time.Second
	// addressGrace is for a load balancer to be created, while the CCM reports no trouble.
	addressGrace = 3 * time.Minute
	// deadline ends every other wait.
	deadline = 10 * time.Minute
)
