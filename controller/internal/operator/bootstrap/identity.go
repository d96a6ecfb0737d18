package bootstrap

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"regexp"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
)

// NewCluster makes a cluster's ID, keys and passwords. User names the first admin.
// Save the result before Run, since nothing at Hetzner can be claimed without it.
func NewCluster(name, project, user string) (*home.Cluster, error) {
	random := make([]byte, spec.ShortIDLength/2)
	rand.Read(random)
	id := hex.EncodeToString(random)
	ca, err := pki.NewCA(id)
	if err != nil {
		return nil, err
	}
	operator, err := ca.IssuePair(identity.Identity{Cluster: id, Kind: identity.Operator, Name: operatorName(user)}, time.Time{})
	if err != nil {
		return nil, err
	}
	claim, err := pki.NewClaimPair()
	if err != nil {
		return nil, err
	}
	return &home.Cluster{
		Name: name, ID: id, Project: project, CA: string(ca.Pair.Certificate), Operator: home.PairOf(operator),
		Setup: &home.Setup{
			CAKey: string(ca.Pair.Key), Claim: home.PairOf(claim),
			K3sServerPassword: pki.NewToken(), K3sAgentPassword: pki.NewToken(),
			FirstToken: pki.NewToken(), NATToken: pki.NewToken(),
		},
	}, nil
}

// NewAdmin makes an admin's credential from the CA in a backup's record. It counts once a claim has been made with it.
func NewAdmin(r *hkctlv1.Record, user string) (*home.Cluster, error) {
	ca, err := pki.ClusterCA(r)
	if err != nil {
		return nil, err
	}
	operator, err := ca.IssuePair(identity.Identity{Cluster: r.GetClusterId(), Kind: identity.Operator, Name: operatorName(user)}, time.Time{})
	return &home.Cluster{Name: r.GetName(), ID: r.GetClusterId(), CA: string(ca.Pair.Certificate), Operator: home.PairOf(operator)}, err
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

func operatorName(user string) string {
	const longest = 40
	name := notInName.ReplaceAllString(strings.ToLower(user), "-")
	return cmp.Or(strings.Trim(name[:min(len(name), longest)], "-"), "admin")
}
