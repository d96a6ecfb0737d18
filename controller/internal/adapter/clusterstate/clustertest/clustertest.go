// Package clustertest makes the record and the observations of a small cluster, for tests of what a controller decides.
package clustertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// The first nodes of the pools cp and web. The controller runs on CP1.
const (
	CP1, CP2, CP3          = "prod-cp-1", "prod-cp-2", "prod-cp-3"
	Web1, Web2, Web3, Web4 = "prod-web-1", "prod-web-2", "prod-web-3", "prod-web-4"
)

// Version is that of the controller that planned the scene's revision.
const Version = "v1.2.0"

// Scene is a cluster that its test may edit freely.
type Scene struct {
	*hkctlv1.Record
	// Spec becomes the current revision's.
	Spec *spec.Cluster
	Seen observed.Snapshot
	Now  time.Time

	t testing.TB
}

// Edit changes a scene.
type Edit func(*Scene)

// New returns a sound cluster that has run for an hour, after the edits.
func New(t testing.TB, controlPlanes, workers int, edits ...Edit) *Scene {
	now := time.Now()
	hourAgo := now.Add(-time.Hour)
	s := &Scene{
		t: t, Now: now,
		Spec: &spec.Cluster{
			Name: "prod", K3s: spec.K3s{Version: "v1.33.4+k3s1"},
			ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: controlPlanes}},
			Workers:       []spec.Pool{{Name: "web", Type: "cx23", Location: "fsn1", Count: workers}},
		},
		Record: &hkctlv1.Record{
			Format: record.Format, Sequence: 1, Name: "prod", ClusterId: "0123456789abcdef", Active: CP1, Attempt: 1, PoweredAttempt: 1,
			Secrets: &hkctlv1.Secrets{K3SServerPassword: "present"}, Founding: &hkctlv1.Founding{KubeSystemUid: "uid"}, Rollout: &hkctlv1.Rollout{},
			Nodes: map[string]*hkctlv1.NodeRecord{}, LastIndex: map[string]uint32{"cp": uint32(controlPlanes), "web": uint32(workers)},
		},
		Seen: observed.Snapshot{
			Standing: observed.Standing{Active: true, Since: hourAgo}, Agents: map[string]observed.Agent{},
			Kubernetes: observed.Kubernetes{Up: true, Since: hourAgo, Nodes: map[string]kube.Node{}},
			Listing:    observed.Listing{At: now, Machines: map[string]observed.Machine{}},
		},
	}
	s.Revisions = []*hkctlv1.Revision{s.Revision()}
	for _, pool := range s.Spec.Pools() {
		for i := range pool.Count {
			s.addNode(pool, spec.ServerName("prod", pool.Name, i+1), timestamppb.New(hourAgo))
		}
	}
	All(edits...)(s)
	return s
}

func (s *Scene) addNode(pool spec.Pool, name string, since *timestamppb.Timestamp) {
	id := len(s.Nodes) + 1
	n := &hkctlv1.NodeRecord{
		Name: name, Pool: pool.Name, Role: node.RoleOf(pool), Revision: 1, RequestedAt: since, JoinedAt: since,
		Enrolment: &hkctlv1.Enrolment{KeyHash: []byte(name), Time: since},
		Server: &hkctlv1.Server{
			Id: int64(id), Type: pool.Type, Location: pool.Location, Arch: hkctlv1.Arch_ARCH_AMD64, ImageId: 1, CreatedAt: since,
			PrivateIp: fmt.Sprint("10.0.0.", id), PublicIpv4: fmt.Sprint("192.0.2.", id), PublicIpv6: fmt.Sprintf("2001:db8:%d::/64", id),
		},
	}
	s.Nodes[name] = n
	s.Seen.Kubernetes.Nodes[name] = kube.Node{Name: name, Ready: true, ProviderID: fmt.Sprint("hcloud://", id)}
	heard := s.Now.Add(-time.Second)
	s.Seen.Agents[name] = observed.Agent{Connected: true, Since: since.AsTime(), HeardAt: heard, Health: &hkctlv1.NodeHealth{
		Clock: timestamppb.New(heard), HasEtcdData: node.IsControlPlane(n),
		Units: []*hkctlv1.UnitHealth{{Name: nodespec.K3sUnit(n), ActiveState: "active", Since: since}},
	}}
}

// Revision returns a first revision of the scene's spec as it now is.
func (s *Scene) Revision() *hkctlv1.Revision {
	s.Spec.Defaults()
	data, err := spec.Marshal(s.Spec)
	Must(s.t, err)
	return &hkctlv1.Revision{
		Number: 1, Spec: data, PlannedBy: Version, K3S: &hkctlv1.K3SRelease{Version: s.Spec.K3s.Version},
		Images: []*hkctlv1.Image{{Name: "microos", Arch: hkctlv1.Arch_ARCH_AMD64, Id: 1}},
	}
}

// World returns the scene as a loop would see it.
func (s *Scene) World() clusterstate.World {
	record.Current(s.Record).Spec = s.Revision().GetSpec()
	view, err := record.NewView(proto.CloneOf(s.Record), nil)
	Must(s.t, err)
	return clusterstate.NewWorld(view, s.Seen, s.Now, CP1, new(nodespec.Cache))
}

// Start returns the state of an active controller, with a store on disk. Its observations begin now. The cluster may be nil.
func (s *Scene) Start(cluster kube.Cluster) *clusterstate.Shared {
	folder, log := s.t.TempDir(), slog.New(slog.DiscardHandler)
	kept, err := store.Open(store.InFolder(folder))
	Must(s.t, err)
	s.t.Cleanup(func() { Must(s.t, kept.Close()) })
	Must(s.t, kept.Adopt(s.t.Context(), s.World().Record))
	kept.SetCommit(func(_, _ *hkctlv1.Record) error { return nil })
	events, err := history.OpenEvents(folder, log, strings.Clone)
	Must(s.t, err)

	shared := &clusterstate.Shared{Store: kept, Observed: observed.New(), Events: events, Log: log}
	shared.SetSelf(CP1)
	shared.Observed.SetStanding(s.Seen.Standing.Active, s.Seen.Standing.Redirect)
	var probe error
	if !s.Seen.Kubernetes.Up {
		probe = errors.New("connection refused")
	}
	shared.Observed.SetKubernetes(cluster, probe)
	shared.Observed.SetKubernetesNodes(slices.Collect(maps.Values(s.Seen.Kubernetes.Nodes)))
	shared.Observed.SetListing(s.Seen.Listing)
	for name, agent := range s.Seen.Agents {
		if agent.Connected {
			shared.Observed.Connect(name, agent.Health)
		}
	}
	return shared
}

// Background runs a loop until stop is called or the test ends.
func Background(t testing.TB, loop func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { loop(ctx) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// All makes several edits.
func All(edits ...Edit) Edit {
	return func(s *Scene) {
		for _, edit := range edits {
			if edit != nil {
				edit(s)
			}
		}
	}
}

// NotReady is Kubernetes' word on a node.
func NotReady(name string) Edit {
	return func(s *Scene) {
		object := s.Seen.Kubernetes.Nodes[name]
		object.Ready = false
		s.Seen.Kubernetes.Nodes[name] = object
	}
}

// Silent has a node's agent leave some time ago.
func Silent(name string, ago time.Duration) Edit {
	return func(s *Scene) { s.Seen.Agents[name] = observed.Agent{Since: s.Now.Add(-ago), HeardAt: s.Now.Add(-ago)} }
}

// Dead has both witnesses give a node up.
func Dead(name string) Edit { return All(NotReady(name), Silent(name, 30*time.Minute)) }

// Gone has a node lose its server.
func Gone(name string) Edit { return All(Dead(name), func(s *Scene) { s.Nodes[name].Gone = true }) }

// Leaving begins a node's removal.
func Leaving(name string) Edit { return func(s *Scene) { s.Nodes[name].Retiring = true } }

// Booting takes a node back to before its enrolment.
func Booting(name string) Edit {
	return func(s *Scene) {
		s.Nodes[name].Enrolment, s.Nodes[name].JoinedAt = nil, nil
		delete(s.Seen.Agents, name)
		delete(s.Seen.Kubernetes.Nodes, name)
	}
}

// APIDown stops the API server ten seconds ago.
func APIDown(s *Scene) {
	s.Seen.Kubernetes.Up, s.Seen.Kubernetes.Since = false, s.Now.Add(-10*time.Second)
}

// Codes returns the findings' codes on one line.
func Codes(findings finding.List) string {
	var all []string
	for _, f := range findings {
		all = append(all, f.GetCode())
	}
	return strings.Join(all, " ")
}
