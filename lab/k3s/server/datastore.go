//go:build linux

package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

// Paths under the server's folder.
const (
	etcdDir   = "db/etcd"
	walDir    = etcdDir + "/member/wal"
	nameFile  = etcdDir + "/name"
	tombstone = etcdDir + "/tombstone"
	resetFlag = "db/reset-flag"
	// soleDir stands for the SQLite database.
	soleDir = "db/state"
)

const etcdClientURL = "https://127.0.0.1:2379"

func (s *server) peerURL() string {
	if !s.managed {
		return "https://127.0.0.1:2380"
	}
	return "https://" + net.JoinHostPort(s.node.IP, "2380")
}

// startDatastore resumes, joins or founds, and waits to be a voter with a leader.
func (s *server) startDatastore(ctx context.Context) error {
	migrating := s.managed && s.peer == nil && !s.has(walDir) && s.has(soleDir)
	if migrating {
		proc.Infof("Migrating content from sqlite to etcd")
		if err := os.Rename(s.path(soleDir), s.path(etcdDir)); err != nil {
			return err
		}
	}
	if err := s.loadMemberName(); err != nil {
		return err
	}
	flags := proc.Flags{}
	switch {
	case migrating:
		flags["force-new-cluster"] = "true"
	case s.peer != nil:
		cluster, err := s.join(ctx)
		if err != nil {
			return proc.Shutdown{Cause: fmt.Errorf("etcd cluster join failed: %w", err)}
		}
		proc.Infof("Starting etcd to join cluster with members %v", cluster)
		flags["initial-cluster"], flags["initial-cluster-state"] = strings.Join(cluster, ","), "existing"
	case s.has(walDir):
		proc.Infof("Starting etcd for existing cluster member")
	case s.managed:
		proc.Infof("Starting etcd for new cluster, cluster-reset=false")
	}
	s.startEtcd(ctx, flags)
	return s.awaitVoter(ctx, migrating)
}

func (s *server) loadMemberName() error {
	if !s.managed {
		s.memberName = "sole"
		return nil
	}
	name, err := os.ReadFile(s.path(nameFile))
	if errors.Is(err, fs.ErrNotExist) {
		suffix := make([]byte, 4)
		rand.Read(suffix)
		name = fmt.Appendf(nil, "%s-%x", s.node.Name, suffix)
		err = pki.WriteFile(s.path(nameFile), name)
	}
	s.memberName = string(name)
	return errors.Join(err, os.Chmod(s.path(etcdDir), 0o700))
}

func (s *server) startEtcd(ctx context.Context, special proc.Flags) {
	clientURL := "https://" + net.JoinHostPort(s.node.IP, "2379")
	flags := proc.Flags{
		"name": s.memberName, "data-dir": s.path(etcdDir), "log-level": "warn",
		"initial-cluster": s.memberName + "=" + s.peerURL(), "initial-advertise-peer-urls": s.peerURL(),
		"listen-peer-urls": s.peerURL(), "listen-client-http-urls": etcd.GatewayURL,
		"listen-client-urls": etcdClientURL + "," + clientURL, "advertise-client-urls": clientURL,
		"heartbeat-interval": "500", "election-timeout": "5000", // k3s's own values.
		"client-cert-auth": "true", "trusted-ca-file": s.path(etcdServerCA.cert()),
		"cert-file": s.path(etcdServerCert + ".crt"), "key-file": s.path(etcdServerCert + ".key"),
		"peer-client-cert-auth": "true", "peer-trusted-ca-file": s.path(etcdPeerCA.cert()),
		"peer-cert-file": s.path(etcdPeerCert + ".crt"), "peer-key-file": s.path(etcdPeerCert + ".key"),
		// The machines share a kernel, so none loses its page cache; and they share
		// two cores, so slow requests are no news.
		"unsafe-no-fsync": "true", "warning-apply-duration": "5s", "warning-unary-request-duration": "5s",
	}
	if !s.managed {
		flags["data-dir"], flags["listen-client-urls"], flags["advertise-client-urls"] = s.path(soleDir), etcdClientURL, etcdClientURL
	}
	maps.Copy(flags, special)
	s.group.Go(func() error {
		return proc.Run(ctx, proc.Etcd, flags.Args(s.config.List("etcd-arg")), func(line string) {
			proc.Print(line)
			if strings.Contains(line, "data-dir used by this member must be removed") {
				proc.Infof("this node has been removed from the cluster, please restart k3s to rejoin the cluster")
				proc.Warn("Failed to write the tombstone", pki.WriteFile(s.path(tombstone), nil))
			}
		})
	})
}

// awaitVoter waits until this server votes under its own name and address.
// With takeOver, the only member's address is changed to this server's.
func (s *server) awaitVoter(ctx context.Context, takeOver bool) error {
	return proc.Until(ctx, 250*time.Millisecond, signature.EtcdNotReady, func() error {
		status, err := s.etcd.Status(ctx)
		switch {
		case err != nil:
			return fmt.Errorf("failed to get etcd status: %w", err)
		case status.IsLearner:
			return errors.New(signature.StillLearner)
		case status.Leader == "":
			return errors.New(signature.NoLeader)
		}
		members, err := s.etcd.Members(ctx)
		if err != nil {
			return err
		}
		if slices.Contains(describe(members), s.memberName+"="+s.peerURL()) && (!takeOver || len(members) == 1) {
			return nil
		}
		if takeOver && len(members) == 1 {
			proc.Warn("failed to update peer url", s.etcd.SetPeerURL(ctx, members[0].ID, s.peerURL()))
		}
		return errors.New(signature.NotAMember(describe(members), s.memberName+"="+s.peerURL()))
	})
}

// describe lists members as name=URL.
func describe(members []etcd.Member) []string {
	var out []string
	for _, m := range members {
		out = append(out, m.Name+"="+m.PeerURLs[0])
	}
	return out
}

// join has the peer add this server as a learner, and returns etcd's initial cluster.
func (s *server) join(ctx context.Context) ([]string, error) {
	for {
		members, err := supervisor.JoinEtcd.Call(ctx, s.peer, etcd.Member{Name: s.memberName, PeerURLs: []string{s.peerURL()}})
		switch {
		case err == nil:
			return describe(members), nil
		case supervisor.Refused(err, http.StatusConflict):
			return nil, errors.Join(err, os.Remove(s.path(nameFile)))
		case supervisor.Refused(err, http.StatusTooManyRequests):
			proc.Log(signature.Info, signature.WaitingToJoinEtcd(err.Error()))
		default:
			proc.Infof("Waiting to retrieve etcd cluster member list: %v", err)
		}
		if !broadcast.Sleep(ctx, time.Second) {
			return nil, context.Cause(ctx)
		}
	}
}

// admit is the peer's side of join.
func (s *server) admit(ctx context.Context, joiner etcd.Member) ([]etcd.Member, error) {
	if len(joiner.PeerURLs) != 1 {
		return nil, supervisor.Refusal{Status: http.StatusBadRequest, Reason: "a member needs one peer URL"}
	}
	members, err := s.etcd.Members(ctx)
	if err != nil {
		return nil, err
	}
	// A member that has never started has no name yet.
	isJoiner := func(m etcd.Member) bool {
		return m.PeerURLs[0] == joiner.PeerURLs[0] && (m.Name == "" || m.Name == joiner.Name)
	}
	for _, m := range members {
		if m.Name != joiner.Name && nodeOf(m.Name) == nodeOf(joiner.Name) {
			return nil, supervisor.Refusal{Status: http.StatusConflict, Reason: signature.DuplicateMember}
		}
	}
	if !slices.ContainsFunc(members, isJoiner) {
		members, err = s.etcd.AddLearner(ctx, joiner.PeerURLs[0])
	}
	switch {
	case err == nil:
		members[slices.IndexFunc(members, isJoiner)].Name = joiner.Name
		return members, nil
	case strings.Contains(err.Error(), "Peer URLs already exists"):
		return nil, supervisor.Refusal{Status: http.StatusConflict, Reason: err.Error()}
	}
	return nil, supervisor.Refusal{Status: http.StatusTooManyRequests, Reason: err.Error()}
}

// nodeOf returns the node name in a member's name.
func nodeOf(member string) string { return member[:max(0, strings.LastIndex(member, "-"))] }
