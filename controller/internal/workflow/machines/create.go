package machines

import (
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Any create call that failed may have made its server all the same, so their
// tokens stay valid. This bounds the list when Hetzner is down for long.
const maxTokens = 32

// UserData returns what a pool's new server is told: where the controllers are, whom to trust, and its token.
func UserData(view *record.View, poolName, token string) (string, error) {
	pool, _ := hetznerdata.Pool(view.Spec, poolName)
	join := layout.Join{Controllers: view.ControllersForAgents(), CA: string(view.GetSecrets().GetCaCertificate()), Token: token}
	if !pool.PublicIPv4.On() {
		join.Gateway = view.GetInfrastructure().GetNetworkGateway()
	}
	return cloudinit.UserData{Join: join, Stock: view.Spec.OSOf(pool).Stock()}.Render()
}

// createServers starts a create call for every node that has no server, all at once.
func (r *reconciler) createServers(w core.World) (waits []string) {
	// New agents must be told a private address of a controller.
	if w.ClusterAddress(w.Node(r.env.Self())) == "" {
		return []string{"the first control plane's private address"}
	}
	quotaMet := r.jobs.Findings().Has(finding.QuotaExceeded)
	locations := map[string]map[string]string{}
	for _, node := range w.SortedNodes() {
		if locations[node.GetPool()] == nil {
			locations[node.GetPool()] = map[string]string{}
		}
		if node.GetServer() != nil && !node.GetRetiring() {
			locations[node.GetPool()][node.GetName()] = node.GetServer().GetLocation()
		}
	}
	for _, node := range w.SortedNodes() {
		if node.GetServer() != nil {
			continue
		}
		pool, wanted := hetznerdata.Pool(w.Spec, node.GetPool())
		switch {
		case !wanted || node.GetRetiring() || slices.Contains(w.Current().GetDeletableNodes(), node.GetName()):
			r.jobs.Once(serverJob(node), "withdraw", func(ctx context.Context) error { return r.withdraw(ctx, node.GetName()) })
		case !pool.PublicIPv4.On() && r.natRoute == "":
			waits = []string{"the NAT server, which private-only servers need"}
		case !quotaMet:
			term := r.orders.term
			r.jobs.Once(serverJob(node), "create", func(ctx context.Context) error {
				return r.create(ctx, term, node.GetName(), pool, locations[pool.Name])
			})
		}
	}
	return waits
}

// serverJob is one name for all work on a node's server, so that none overlaps.
func serverJob(node *hkctlv1.NodeRecord) string { return serverJobPrefix + node.GetName() }

const serverJobPrefix = "server/"

// orders ends the create calls of a revision once there is another. The rate
// limit can hold one up for minutes, and it would then make what the old file asked for.
type orders struct {
	revision uint64
	term     context.Context
	end      context.CancelFunc
}

func (o *orders) follow(ctx context.Context, revision uint64) {
	if o.term != nil && o.revision == revision {
		return
	}
	if o.end != nil {
		o.end()
	}
	o.revision = revision
	o.term, o.end = context.WithCancel(ctx)
}

func (r *reconciler) create(ctx, term context.Context, name string, pool spec.Pool, siblings map[string]string) error {
	token := pki.NewToken()
	// After a crash from here on, the server is found by its name and its token is known.
	err := r.env.Store.Update(ctx, func(next *hkctlv1.Record) error {
		node := next.GetNodes()[name]
		if node == nil {
			return store.ErrNoSuchNode
		}
		node.TokenHashes = append(node.TokenHashes[max(len(node.TokenHashes)-maxTokens+1, 0):], pki.HashToken(token))
		node.Revision, node.RequestedAt = r.env.Store.View().JoiningRevision(node), timestamppb.Now()
		return nil
	})
	if err != nil {
		return finding.Explain(err, finding.RecordUnsaved).Err()
	}
	view := r.env.Store.View()
	userData, err := UserData(view, pool.Name, token)
	if err != nil {
		return err
	}
	ordering, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(term, cancel)()
	server, err := r.currentCreator().CreateServer(ordering, provision.Order{
		Cluster: view.Spec, Infrastructure: view.GetInfrastructure(), Images: view.Current().GetImages(),
		Pool: pool.Name, Name: name, UserData: userData, Siblings: siblings,
	})
	if err != nil {
		return err
	}
	r.env.Events.Infof("server-created", name, "created %s, a %s in %s", name, server.GetType(), server.GetLocation())
	return r.env.Store.UpdateNode(ctx, name, func(node *hkctlv1.NodeRecord) {
		if node.GetServer() == nil {
			node.Server = server.Server
		}
	})
}

// withdraw forgets a node that is no longer wanted, if no create call made its server after all.
func (r *reconciler) withdraw(ctx context.Context, name string) error {
	server, err := r.env.Cloud().ServerNamed(ctx, name)
	if err != nil {
		return err
	}
	return r.env.Store.Update(ctx, func(next *hkctlv1.Record) error {
		switch node := next.GetNodes()[name]; {
		case node == nil || node.GetServer() != nil:
		case server != nil && hetznerdata.Owned(server.Labels, next.GetClusterId()):
			node.Server = server.Server
		default:
			delete(next.Nodes, name)
		}
		return nil
	})
}
