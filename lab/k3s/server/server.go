//go:build linux

// Package server is the stand-in's k3s server: the supervisor, managed etcd
// and the Kubernetes control plane.
package server

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/node"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

// apiHost is where the API server itself listens. Upstream can advertise only
// its own port, and firewalls between nodes expect the supervisor's; so the two
// share that port, and this address tells them apart.
const apiHost = "127.0.0.2"

type server struct {
	config  *config.Config
	release proc.Release
	group   *proc.Group
	node    *node.Node
	dir     string

	// password is the server token's, as of this start.
	password string
	files    supervisor.Files
	// peer is the server that this one joins, on its first start only.
	peer *supervisor.Client
	// managed is false where k3s would use SQLite. The stand-in then runs an
	// etcd that nobody can join or snapshot.
	managed    bool
	memberName string
	// needsStoredKeys is set if etcd had files before this start, and there is no other server to ask.
	needsStoredKeys bool

	etcd  *etcd.Client
	api   *kube.Client
	ready atomic.Bool
	// snapshotting keeps two snapshots from sharing a file.
	snapshotting sync.Mutex
}

// Run starts a server, and returns once it is up. It runs on in the group.
func Run(ctx context.Context, group *proc.Group, c *config.Config, release proc.Release) error {
	for _, flag := range []string{"disable-agent", "disable-apiserver", "disable-etcd"} {
		if c.Bool(flag) {
			return fmt.Errorf("the lab's k3s does not support --%s", flag)
		}
	}
	if c.String("datastore-endpoint") != "" {
		return errors.New("the lab's k3s does not support --datastore-endpoint")
	}
	self, err := node.New(group, c, release)
	if err != nil {
		return err
	}
	s := &server{config: c, release: release, group: group, node: self, dir: filepath.Join(c.String("data-dir"), "server")}
	proc.Infof("Starting k3s %s", release.K3s)
	if err := s.prepare(ctx); err != nil {
		return fmt.Errorf("starting kubernetes: preparing server: %w", err)
	}
	if c.Bool("cluster-reset") {
		return s.reset(ctx)
	}
	wasReset := os.Remove(s.path(resetFlag)) == nil
	for _, step := range []func(context.Context) error{
		s.serve, self.StartRuntime, s.startDatastore, s.reconcileBootstrap, s.startControlPlane, s.scheduleSnapshots,
	} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	if wasReset { // The restored data may hold the password of an earlier machine of this name.
		proc.Warn("failed to delete old node password secret", s.api.Delete(ctx, passwordPath(self.Name)))
	}
	s.ready.Store(true)
	group.Go(func() error { return s.runControllers(ctx) })
	group.Go(func() error { return s.runNode(ctx) })
	return node.Notify(signature.ServerUp)
}

func (s *server) runNode(ctx context.Context) error {
	// A server trusts its own node, and only complains of a password that differs.
	proc.Warn("Deferred node password secret validation failed", s.checkPassword(ctx, s.node.Request()))
	grant, err := s.grant(s.node.Request())
	if err != nil {
		return err
	}
	s.group.Go(func() error { return s.markNode(ctx) })
	return s.node.Run(ctx, grant, s.apiURL())
}

func (s *server) apiAddress() string { return apiHost + ":" + s.config.String("https-listen-port") }
func (s *server) apiURL() string     { return "https://" + s.apiAddress() }

func (s *server) path(name string) string { return filepath.Join(s.dir, name) }

func (s *server) has(name string) bool {
	_, err := os.Stat(s.path(name))
	return !errors.Is(err, fs.ErrNotExist)
}
