package rotation

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// poolGrace outlasts the autoscaler's restart, and the boot of a server that it made just before.
const poolGrace = 15 * time.Minute

// HetznerToken records a token, once it has shown that it can write to the cluster's
// project. The old one plays no part. The add-on workflow passes it on to its consumers.
func HetznerToken(ctx context.Context, shared *clusterstate.Shared, transport http.RoundTripper, actor, token string) (*hkctlv1.RotateResponse, error) {
	token, err := hetznerapi.CleanToken(token, "the request")
	if err == nil {
		err = checkToken(ctx, shared.Store.View(), transport, token)
	}
	if found := finding.In(err); found.Blocks() {
		return nil, finding.Refusal(found...)
	} else if err != nil {
		return nil, err
	}
	reply := new(hkctlv1.RotateResponse)
	err = shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		reply.Repeated, r.Secrets.HetznerToken = r.GetSecrets().GetHetznerToken() == token, token
		reply.Attempt = record.Retry(r)
		return nil
	})
	if err == nil && !reply.GetRepeated() {
		shared.Events.Auditf(actor, "rotated", "", "%s replaced the Hetzner token", actor)
	}
	return reply, err
}

func checkToken(ctx context.Context, view *record.View, transport http.RoundTripper, token string) error {
	client := hetznerapi.New(hetznerapi.Options{Token: token, Endpoint: view.GetEndpoints().GetHetzner(), Transport: transport})
	own := view.GetInfrastructure()
	if err := provision.CheckProject(ctx, client, view.GetClusterId(), own); err != nil {
		return err
	}
	// Hetzner reveals a read-only token only at a write, so make one that changes nothing.
	_, _, err := client.API.Firewall.Update(ctx, &hcloud.Firewall{ID: own.GetFirewallId()}, hcloud.FirewallUpdateOpts{})
	if hcloud.IsError(err, hcloud.ErrorCodeNotFound) {
		_, _, err = client.API.Network.Update(ctx, &hcloud.Network{ID: own.GetNetworkId()}, hcloud.NetworkUpdateOpts{})
	}
	return hetznerapi.Explain(err, "try a write with the new token")
}

// PoolTokens gives each autoscaled pool a new join token. The old one counts for poolGrace.
func PoolTokens(ctx context.Context, shared *clusterstate.Shared, actor string) (*hkctlv1.RotateResponse, error) {
	reply, now := new(hkctlv1.RotateResponse), time.Now()
	err := shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if len(r.GetPoolTokens()) == 0 {
			f := finding.RotationRefused.Newf("the cluster has no autoscaled pool")
			f.Fix = "Nothing needs doing: each other server has a token of its own, which enrols it once."
			return finding.Refusal(f)
		}
		retirePoolTokens(r, now)
		reply.Attempt = record.Retry(r)
		return nil
	})
	if err == nil {
		shared.Events.Auditf(actor, "rotated", "", "%s replaced the pools' join tokens; the old ones count until %s", actor, now.Add(poolGrace).UTC().Format(time.RFC3339))
	}
	return reply, err
}

func (f Workflow) replacePoolTokens(ctx context.Context) error {
	return f.end(ctx, stepPoolTokens, "the pools' join tokens are replaced", func(r *hkctlv1.Record) error {
		retirePoolTokens(r, time.Now())
		return nil
	})
}

func retirePoolTokens(r *hkctlv1.Record, now time.Time) {
	r.RetiredPoolTokens = slices.DeleteFunc(r.RetiredPoolTokens, func(t *hkctlv1.RetiredToken) bool { return now.After(t.GetValidUntil().AsTime()) })
	for _, pool := range slices.Sorted(maps.Keys(r.GetPoolTokens())) {
		retired := &hkctlv1.RetiredToken{Pool: pool, Hash: pki.HashToken(r.GetPoolTokens()[pool]), ValidUntil: timestamppb.New(now.Add(poolGrace))}
		r.RetiredPoolTokens, r.PoolTokens[pool] = append(r.RetiredPoolTokens, retired), pki.NewToken()
	}
}
