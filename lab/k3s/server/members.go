//go:build linux

package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
)

const (
	etcdRole          = rolePrefix + "etcd"
	memberNameNote    = "etcd.k3s.cattle.io/node-name"
	memberAddressNote = "etcd.k3s.cattle.io/node-address"
	removeNote        = "etcd.k3s.cattle.io/remove"
	removedNote       = "etcd.k3s.cattle.io/removed-node-name"

	learnerPatience = 5 * time.Minute
)

// notesPatch changes annotations; a nil value removes one.
type notesPatch struct {
	Meta struct {
		Annotations map[string]*string `json:"annotations"`
	} `json:"metadata"`
}

func (s *server) annotate(ctx context.Context, n kube.Node, notes map[string]*string) error {
	var patch notesPatch
	patch.Meta.Annotations = notes
	return kube.Patch(ctx, s.api, kube.NodePath(n.Meta.Name), patch)
}

// manageLearners promotes learners, each second where k3s takes fifteen, and
// evicts one that never catches up.
func (s *server) manageLearners(ctx context.Context) error {
	firstSeen := map[etcd.ID]time.Time{}
	for s.managed && broadcast.Sleep(ctx, time.Second) {
		if status, err := s.etcd.Status(ctx); err != nil || !status.Leads() {
			continue
		}
		members, _ := s.etcd.Members(ctx) // The next round tries again.
		for _, m := range members {
			switch {
			case !m.IsLearner:
			case s.etcd.Promote(ctx, m.ID) == nil:
				proc.Infof("Promoted learner %s", m.Name)
			case firstSeen[m.ID].IsZero():
				firstSeen[m.ID] = time.Now()
			case time.Since(firstSeen[m.ID]) > learnerPatience:
				proc.Infof("Removing stalled learner %s from etcd cluster", m.PeerURLs[0])
				proc.Warn("Failed to remove learner", s.etcd.Remove(ctx, m.ID))
			}
		}
	}
	return nil
}

// reconcileMember removes the member of a Node that was deleted or annotated.
// It reports whether nothing is left to do for that Node.
func (s *server) reconcileMember(ctx context.Context, n kube.Node) (done bool, err error) {
	notes := n.Meta.Annotations
	name, deleting := notes[memberNameNote], n.Meta.DeletionTimestamp != ""
	switch {
	case n.Meta.Labels[etcdRole] == "" || name == "":
		return true, nil
	case !deleting && notes[removedNote] != "" && notes[removedNote] != name: // It has joined again.
		return false, s.annotate(ctx, n, map[string]*string{removedNote: nil, removeNote: new("false")})
	case !deleting && !strings.EqualFold(notes[removeNote], "true"):
		return true, nil
	}
	members, err := s.etcd.Members(ctx)
	if err != nil {
		return false, err
	}
	if name == s.memberName {
		// A member that removed itself could not record that, so another must.
		for _, m := range members {
			if m.Name != name && !m.IsLearner && s.answers(ctx, m) {
				proc.Infof("Moving etcd cluster leader from %s to %s", name, m.Name)
				return false, s.etcd.MoveLeader(ctx, m.ID)
			}
		}
		return false, errors.New("etcdserver: re-configuration failed due to not enough started members")
	}
	if i := slices.IndexFunc(members, func(m etcd.Member) bool { return m.Name == name }); i >= 0 {
		proc.Infof("Removing name=%s id=%s address=%s from etcd", name, members[i].ID, notes[memberAddressNote])
		if err := s.etcd.Remove(ctx, members[i].ID); err != nil {
			return false, fmt.Errorf("remove etcd member %s: %w", name, err)
		}
	}
	if deleting {
		return true, nil
	}
	return false, s.annotate(ctx, n, map[string]*string{removedNote: &name, removeNote: nil, memberNameNote: nil, memberAddressNote: nil})
}

// reportVoters keeps the EtcdIsVoter condition of every etcd Node.
func (s *server) reportVoters(ctx context.Context, nodes []kube.Node) error {
	members, err := s.etcd.Members(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if n.Meta.Labels[etcdRole] == "" || n.Meta.DeletionTimestamp != "" {
			continue
		}
		now := time.Now().UTC().Format(time.RFC3339)
		want := kube.Condition{Type: "EtcdIsVoter", Status: "False", LastHeartbeatTime: now, LastTransitionTime: now}
		switch i := slices.IndexFunc(members, func(m etcd.Member) bool { return nodeOf(m.Name) == n.Meta.Name }); {
		case i < 0:
			want.Reason, want.Message = "NotAMember", "Node is not a member of the etcd cluster"
		case members[i].IsLearner:
			want.Reason, want.Message = "MemberIsLearner", "Node has not been promoted to voting member of the etcd cluster"
		case !s.answers(ctx, members[i]):
			want.Reason, want.Message = "Unhealthy", "Node is unhealthy"
		default:
			want.Status, want.Reason, want.Message = "True", "MemberNotLearner", "Node is a voting member of the etcd cluster"
		}
		if n.Condition(want.Type).Reason != want.Reason {
			err = errors.Join(err, s.api.SetCondition(ctx, n.Meta.Name, want))
		}
	}
	return err
}

// answers reports whether a member's etcd completes a handshake on its peer port.
func (s *server) answers(ctx context.Context, m etcd.Member) bool {
	identity, err := pki.Read(s.path(etcdPeerCert))
	if err != nil {
		return false
	}
	config := identity.TLS(s.files[etcdPeerCA.cert()])
	config.MaxVersion = tls.VersionTLS12 // With 1.3 we would hang up before etcd has finished, and it would log that.
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: 3 * time.Second}, Config: config}
	conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(m.PeerURLs[0], "https://"))
	if err == nil {
		conn.Close()
	}
	return err == nil
}
