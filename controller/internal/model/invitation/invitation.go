// Package invitation decides who may join an external pool. It alone adds invitations to the record, and turns one into a node.
package invitation

import (
	"crypto/subtle"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/room"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// DefaultLifetime is short, since the command ends up in shell histories and in providers' consoles.
	DefaultLifetime = time.Hour
	// MaxLifetime outlasts the delivery of a dedicated server.
	MaxLifetime = 7 * 24 * time.Hour
	// MaxOpen and MaxNodes bound the record, since no plan counts these.
	MaxOpen, MaxNodes = 64, 256
)

// A name is also the value of a label and part of a Secret's name, so it is one DNS label.
var validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)

func refusal(fix, format string, args ...any) error {
	f := finding.InvitationRefused.Newf(format, args...)
	f.Fix = fix
	return finding.Refusal(f)
}

// Add records an invitation, in place of any other for its name, and drops those that have expired.
func Add(r *hkctlv1.Record, cluster *spec.Cluster, invitation *hkctlv1.Invitation, now time.Time) error {
	if err := Check(r, cluster, invitation); err != nil {
		return err
	}
	others := slices.DeleteFunc(slices.Clone(r.GetInvitations()), func(other *hkctlv1.Invitation) bool {
		return other.GetNode() == invitation.GetNode() || Expired(other, now)
	})
	if len(others) >= MaxOpen {
		return refusal("Let some machines join first, or run `hkctl node uninvite NAME`.", "%d invitations are open, which is the most", MaxOpen)
	}
	r.Invitations = append(others, invitation)
	return nil
}

// Check says why the cluster cannot take an invitation's node now.
func Check(r *hkctlv1.Record, cluster *spec.Cluster, invitation *hkctlv1.Invitation) error {
	name := invitation.GetNode()
	pool, listed := cluster.Pool(invitation.GetPool())
	couldName := func(other spec.Pool) bool {
		_, numbered := spec.ServerNumber(r.GetName(), other.Name, name)
		return numbered
	}
	switch {
	case r.GetDestroying():
		return refusal("Finish with `hkctl destroy`, or run `hkctl apply` to keep the cluster.", "the cluster is being destroyed")
	case !listed:
		return refusal(poolAdvice(cluster), "the cluster has no pool %q", invitation.GetPool())
	case !pool.External || pool.Role != spec.RoleWorker:
		return refusal(poolAdvice(cluster), "the pool %s is not an external pool of workers", pool.Name)
	case !validName.MatchString(name):
		return refusal("Use at most 63 lower-case letters, digits and dashes, with no dash at either end.", "%q cannot be a node's name", name)
	case r.GetNodes()[name] != nil:
		return refusal("Choose another name, or first run `hkctl node remove "+name+"`.", "the cluster already has a node named %s", name)
	case slices.ContainsFunc(append(cluster.CloudPools(), spec.Pool{Name: spec.NATPool}, spec.Pool{Name: spec.TemporaryNATPool}), couldName):
		return refusal(fmt.Sprintf("Choose a name such as %s-1.", pool.Name), "%s has the form of the names that the cluster gives its own servers", name)
	case len(externalNodes(r)) >= MaxNodes:
		return refusal("Remove one first.", "the cluster has %d external nodes, which is the most", MaxNodes)
	}
	if limit := room.Filled(pool, r, cluster); limit != "" {
		return refusal("Remove a node first.", "%s has no room for another node", limit)
	}
	return nil
}

func poolAdvice(cluster *spec.Cluster) string {
	var names []string
	for _, pool := range cluster.ExternalPools() {
		names = append(names, pool.Name)
	}
	if len(names) == 0 {
		return "Add `{name: metal, external: true}` to `workers` in the cluster file, and apply it first."
	}
	return "Name one of the external pools: " + strings.Join(names, ", ") + "."
}

func externalNodes(r *hkctlv1.Record) (nodes []*hkctlv1.NodeRecord) {
	for _, n := range r.GetNodes() {
		if node.IsExternal(n) {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

// Expired reports whether an invitation's time is over.
func Expired(invitation *hkctlv1.Invitation, now time.Time) bool {
	return !now.Before(invitation.GetExpiresAt().AsTime())
}

// WithToken returns the unused invitation that has a token's hash, or nil.
func WithToken(r *hkctlv1.Record, hash []byte) *hkctlv1.Invitation {
	for _, invitation := range r.GetInvitations() {
		if subtle.ConstantTimeCompare(invitation.GetTokenHash(), hash) == 1 {
			return invitation
		}
	}
	return nil
}

// Open returns the invitations that can still be used, as anyone may see them.
func Open(r *hkctlv1.Record, now time.Time) (open []*hkctlv1.Invitation) {
	for _, invitation := range r.GetInvitations() {
		if !Expired(invitation, now) {
			open = append(open, Shown(invitation))
		}
	}
	return open
}

// Shown returns an invitation without its token's hash.
func Shown(invitation *hkctlv1.Invitation) *hkctlv1.Invitation {
	shown := proto.CloneOf(invitation)
	shown.TokenHash = nil
	return shown
}

// Withdraw drops the invitations that match, and reports whether there was one.
func Withdraw(r *hkctlv1.Record, match func(*hkctlv1.Invitation) bool) bool {
	before := len(r.GetInvitations())
	r.Invitations = slices.DeleteFunc(r.Invitations, match)
	return len(r.GetInvitations()) < before
}

// Orphaned tells the invitations to a pool that a spec does not have as an external one.
func Orphaned(cluster *spec.Cluster) func(*hkctlv1.Invitation) bool {
	return func(invitation *hkctlv1.Invitation) bool {
		pool, _ := cluster.Pool(invitation.GetPool())
		return !pool.External
	}
}
