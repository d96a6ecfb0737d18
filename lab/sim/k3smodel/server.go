package k3smodel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/token"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/proto/layout"
)

// leaseDuration is how long a server outlives its quorum.
const leaseDuration = 15 * time.Second

// server is a k3s server that answers.
type server struct {
	*run
	member *member
	// password and agentPassword are what it accepts. Both are read only at its start.
	password, agentPassword string
	// own is the datastore's CAs as of its start, and verdicts what it made of each client certificate.
	own      credentials
	verdicts sync.Map
}

func (r *run) server(ctx context.Context) error {
	own, err := r.token()
	if err = cmp.Or(err, r.checkMachine()); err != nil {
		return err
	}
	m, err := r.openDatastore(ctx, own)
	if err != nil {
		return err
	}
	s := &server{run: r, member: m}
	r.peering.Store(true)
	r.world.locked(func() { m.runner, s.password, s.own = r.Node, m.cluster.password, m.cluster.credentials })
	defer r.peering.Store(false)
	defer r.world.locked(func() { m.runner = nil })
	if own.Password != "" && own.Password != s.password {
		return errors.New("starting kubernetes: preparing server: " + signature.DifferentToken)
	}
	s.agentPassword = s.password
	if agent, err := token.Parse(r.config.String("agent-token")); err == nil && agent.Password != "" {
		s.agentPassword = agent.Password
	}
	r.machine.Host.RemoveAll(resetFlag)
	r.writeSecrets(s.own, s.password, s.agentPassword)
	if err := r.await(ctx, s.awaitQuorum); err != nil {
		return err
	}
	return s.serve(ctx)
}

// openDatastore resumes, joins or founds, in k3s's order of preference.
func (r *run) openDatastore(ctx context.Context, own token.Token) (*member, error) {
	if r.machine.Host.Exists(tombstone) {
		if r.config.String("server") == "" {
			return nil, errors.New(signature.TombstoneNoServer)
		}
		r.log(signature.Info, signature.TombstoneRejoin)
		r.machine.Host.RemoveAll(layout.K3sDatabaseDir)
	}
	m := r.resume(walFile)
	if m == nil && r.config.String("server") != "" {
		return r.joinDatastore(ctx, own)
	}
	if m == nil && r.machine.Host.Exists(walFile) {
		return nil, errors.New(signature.NoBootstrapData)
	}
	if m == nil && r.config.Bool("cluster-init") {
		r.writeText(walFile, "") // etcd has files from here on, and k3s's keys only after the pause.
	}
	if err := r.pause(ctx); err != nil {
		return nil, err
	}
	if m == nil && !r.config.Bool("cluster-init") {
		m = r.resume(sqliteFile)
	}
	if m != nil {
		return m, nil
	}
	if own.CAHash != "" {
		return nil, errors.New("starting kubernetes: preparing server: failed to normalize server token; the token CA hash does not match a CA that does not exist yet")
	}
	c := &cluster{origin: SQLite, kube: kubemodel.New(), password: cmp.Or(own.Password, randomHex(32))}
	if r.config.Bool("cluster-init") {
		c.origin = Founded
	}
	var err error
	if c.credentials, err = newCredentials(); err != nil {
		return nil, err
	}
	return r.launch(c, r.name, r.address), nil
}

func (r *run) joinDatastore(ctx context.Context, own token.Token) (joined *member, err error) {
	const preparing = "starting kubernetes: preparing server: "
	// Unlike an agent, a server does not wait for the one that it joins.
	l, err := r.dialServer()
	if err != nil {
		return nil, errors.New(preparing + signature.NoCACerts(err.Error()))
	}
	peer := l.server.member
	switch err := own.CheckCA(peer.cluster.credentials.CA); {
	case err != nil:
		return nil, fmt.Errorf(preparing+"%w", err)
	case own.Password != l.server.password || own.User == token.NodeUser:
		return nil, errors.New(signature.JoinNotAuthorized)
	case peer.cluster.origin == SQLite:
		return nil, errors.New(preparing + signature.NoEtcd)
	}
	if err := r.checkNotNewer(peer.cluster); err != nil {
		return nil, err
	}
	if differing := r.config.Critical().Mismatches(l.server.config.Critical()); len(differing) > 0 {
		r.log(signature.Warning, fmt.Sprint("critical configuration mismatched: ", differing))
		return nil, errors.New(preparing + signature.CriticalMismatch)
	}
	if err := r.pause(ctx); err != nil {
		return nil, err
	}
	err = r.await(ctx, func() (string, error) {
		if _, err := r.machine.Net.Route(netip.AddrPortFrom(peer.address, etcdPeerPort)); err != nil {
			return "", shutdown{fmt.Errorf("etcd cluster join failed: dial tcp %s: %w", peer.address, err)}
		}
		if joined, err = r.join(peer, r.name, r.address); errors.Is(err, errUnhealthy) {
			return signature.WaitingToJoinEtcd(err.Error()), nil
		}
		if err != nil {
			return "", shutdown{fmt.Errorf("etcd cluster join failed: %w", err)}
		}
		return "", nil
	})
	return joined, err
}

func (s *server) awaitQuorum() (complaint string, err error) {
	m := s.member
	s.world.locked(func() {
		switch {
		case m.removed:
			s.writeText(tombstone, "")
			err = shutdown{errors.New("etcd: the member has been permanently removed from the cluster")}
		case m.address != s.address && m.cluster.origin != SQLite:
			peerURL := func(ip netip.Addr) string { return fmt.Sprintf("%s=https://%s:%d", m.name, ip, etcdPeerPort) }
			complaint = signature.EtcdNotReady(signature.NotAMember([]string{peerURL(m.address)}, peerURL(s.address)))
		case !m.hasQuorum():
			complaint = signature.EtcdNotReady("context deadline exceeded")
		}
	})
	return complaint, err
}

func (s *server) serve(ctx context.Context) error {
	c := s.member.cluster
	c.kube.SetPackaged(kubemodel.Packaged{
		CoreDNS: !s.config.Disables("coredns"), LocalStorage: !s.config.Disables("local-storage"), ServiceLB: !s.config.Disables("servicelb"),
	})
	c.kube.SetSigningKeys(s.own.signingKeys())
	s.serving.Store(s)
	defer s.serving.Store(nil)
	s.log(signature.Info, signature.ServerUp)
	s.ready()

	// A server stays up while its own kubelet is refused.
	err := s.await(ctx, func() (string, error) {
		if _, err := s.awaitQuorum(); err != nil || c.kube.CheckPassword(s.name, s.nodePassword()) {
			return "", err
		}
		return signature.WaitingForConfig(signature.PasswordRejected), nil
	})
	if err != nil {
		return err
	}
	k, err := s.newKubelet(s)
	if err != nil {
		return err
	}
	c.kube.Register(k.Kubelet)
	if c.origin != SQLite {
		c.kube.Amend(s.name, kube.NodeChange{
			SetAnnotations: map[string]string{memberAnnotation: s.member.name}, RemoveAnnotations: s.staleAnnotations(),
		})
	}
	s.world.locked(func() { s.member.registered = true })
	lastQuorum := time.Now()
	return s.runKubelet(ctx, k, func() (*cluster, error) {
		complaint, err := s.awaitQuorum()
		switch {
		case err != nil:
			return nil, err
		case complaint == "":
			lastQuorum = time.Now()
			return c, nil
		case time.Since(lastQuorum) > leaseDuration:
			return nil, errors.New("leaderelection lost for k3s")
		}
		s.repeat(signature.Warning, "retrying of unary invoker failed: "+signature.NoLeader)
		return nil, nil
	})
}

// staleAnnotations are those left by the removal of an earlier member of this name.
func (s *server) staleAnnotations() []string {
	if node, _ := s.member.cluster.kube.Node(s.name); node.Annotations[removedAnnotation] != "" {
		return []string{removeAnnotation, removedAnnotation}
	}
	return nil
}
