package enrol

import (
	"crypto/subtle"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Window is how long after its creation a server may enrol without approval. Its
// user data is readable by pods, so a token must not stay useful.
const Window = time.Hour

// applicant is a caller that asks for a certificate.
type applicant struct {
	source  netip.Addr
	keyHash []byte
	// local is the node that the controller itself runs on.
	local  string
	attest func(*hkctlv1.NodeRecord, netip.Addr) bool
	agent  func(name string) observed.Agent
}

var (
	errUnknownToken = errors.New("the join token is not one of this cluster's")
	errSecondKey    = errors.New("this server has already enrolled with another key")
	errTooLate      = fmt.Errorf("this server is more than %s old and has never enrolled", Window)
	errUnconfirmed  = errors.New("the cluster was restored from a backup, and takes this machine back after `hkctl node approve`")
	errNotRecorded  = errors.New("this server's key is not the recorded one")
)

// owner returns the node that a token was made for, or the pool. Both are empty for a stranger's.
func owner(view *record.View, token string, now time.Time) (*hkctlv1.NodeRecord, string) {
	hash := pki.HashToken(token)
	matches := func(known []byte) bool { return subtle.ConstantTimeCompare(known, hash) == 1 }
	for pool, poolToken := range view.GetPoolTokens() {
		if matches(pki.HashToken(poolToken)) {
			return nil, pool
		}
	}
	for _, retired := range view.GetRetiredPoolTokens() {
		if matches(retired.GetHash()) && now.Before(retired.GetValidUntil().AsTime()) {
			return nil, retired.GetPool()
		}
	}
	for _, n := range view.SortedNodes() {
		if !node.IsGone(n) && slices.ContainsFunc(n.GetTokenHashes(), matches) {
			return n, ""
		}
	}
	return nil, ""
}

// isEarly reports whether a token is that of a server which hkctl ordered, and which is no node yet.
func isEarly(view *record.View, token string) bool {
	hash := pki.HashToken(token)
	return slices.ContainsFunc(view.GetEarlyNodes(), func(n *hkctlv1.NodeRecord) bool {
		return slices.ContainsFunc(n.GetTokenHashes(), func(known []byte) bool { return subtle.ConstantTimeCompare(known, hash) == 1 })
	})
}

// poolMember returns the autoscaled worker of a pool at the applicant's address. Hetzner
// reuses addresses, so of several it is the newest.
func (a applicant) poolMember(view *record.View, pool string) *hkctlv1.NodeRecord {
	var found *hkctlv1.NodeRecord
	for _, n := range view.SortedNodes() {
		if !node.IsGone(n) && a.attest(n, a.source) &&
			(found == nil || n.GetServer().GetCreatedAt().AsTime().After(found.GetServer().GetCreatedAt().AsTime())) {
			found = n
		}
	}
	if found.GetPool() != pool || !node.IsAutoscaled(found) || node.IsLeaving(found) && !node.HasEnrolled(found) || found.GetRole() != hkctlv1.Role_ROLE_WORKER {
		return nil
	}
	return found
}

// isAt reports whether the connection comes from the node's server. The first
// server's agent can only know its controller as 127.0.0.1.
func (a applicant) isAt(node *hkctlv1.NodeRecord) bool {
	if a.source == netip.AddrFrom4([4]byte{127, 0, 0, 1}) && node.GetName() == a.local {
		return true
	}
	return a.attest(node, a.source)
}

func (a applicant) wrongAddress() error {
	return fmt.Errorf("the connection comes from %s, which Hetzner does not give for a server that this token is for", a.source)
}

func (a applicant) holdsRecordedKey(n *hkctlv1.NodeRecord) bool {
	return node.HasKey(n, a.keyHash)
}

// mayEnrol says why an applicant with a valid token may not be the node, if it may not.
func (a applicant) mayEnrol(n *hkctlv1.NodeRecord, now time.Time) error {
	switch {
	case n == nil || !a.isAt(n):
		return a.wrongAddress()
	case a.holdsRecordedKey(n):
		return nil
	// An approval that was given while the agent was away does not displace it once it is back.
	case now.Before(n.GetApprovedUntil().AsTime()) && !a.agent(n.GetName()).Connected:
		return nil
	case node.HasEnrolled(n):
		return errSecondKey
	case now.Sub(n.GetServer().GetCreatedAt().AsTime()) > Window:
		return errTooLate
	}
	return nil
}
