// Package bootstrap is hkctl's part of a first apply: it takes the cluster's
// name at Hetzner, creates the first control plane, and hands the cluster to
// its controller. Killed at any point, it can be run again.
package bootstrap

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Progress is told what is being done, and how that stands.
type Progress interface {
	Step(format string, args ...any)
	Detail(format string, args ...any)
}

// Job is one first apply.
type Job struct {
	// Saved must have its Setup, and be on disk.
	Saved    *home.Cluster
	Cluster  *spec.Cluster
	Revision *hkctlv1.Revision

	Hetzner *hetznerapi.Client
	// Token and Endpoints are handed to the controller.
	Token     string
	Endpoints *hkctlv1.Endpoints

	// Programs are those in Libexec, and Version is theirs. A snapshot of that version needs none.
	Version  string
	Libexec  libexec.Dir
	Programs []*hkctlv1.Program

	Dial client.Dialer
	// BootTimeout is how long a server may take to start, and then to answer.
	BootTimeout time.Duration
	Progress    Progress
}

// run is a Job under way.
type run struct {
	Job
	infrastructure *hkctlv1.Infrastructure
	creator        *provision.Creator
	// existing are the servers that an earlier run made.
	existing []*hetznerapi.Server
	// proxyRefusal is set by a dial, whose error gRPC would pass on as mere text.
	proxyRefusal atomic.Pointer[string]

	// restored is a backup's record, in a restore. Then the addresses are those of the lost control planes, which surviving agents still dial.
	restored   *hkctlv1.Record
	privateIPs []string
	primaryIPs []*hcloud.PrimaryIP
}

// Lock takes the cluster's name in the project. It is the first write: if Hetzner refuses it, nothing has changed.
func (j Job) Lock(ctx context.Context) error {
	j.Progress.Step("taking the name %s at Hetzner", j.Cluster.Name)
	return provision.Lock(ctx, j.Hetzner, j.Cluster, j.Saved.ID)
}

// Run does all that follows Lock, and returns the address of the controller that now holds the cluster.
func (j Job) Run(ctx context.Context) (address string, err error) {
	r := &run{Job: j, creator: provision.NewCreator(j.Hetzner, j.Saved.ID)}
	pool := firstPool(j.Cluster)
	if err := r.survey(ctx, pool); err != nil {
		return "", err
	}
	j.Progress.Step("setting up the network and the firewall")
	if r.infrastructure, err = provision.Ensure(ctx, j.Hetzner, j.Cluster, j.Saved.ID, loss.Approval{}); err != nil {
		return "", err
	}
	first, err := r.server(ctx, pool, r.firstUserData(pool))
	if err != nil {
		return "", err
	}
	return r.start(ctx, pool, first)
}

// start gives the first control plane its way out, and then the cluster.
func (r *run) start(ctx context.Context, pool spec.Pool, first *hetznerapi.Server) (address string, err error) {
	j := r.Job
	nodes := []*hkctlv1.NodeRecord{node.OnServer(first, pool, pki.HashToken(j.Saved.Setup.FirstToken))}
	// A controller with no public address cannot reach Hetzner to make its own way out.
	if natPool, ok := hetznerdata.Pool(j.Cluster, spec.NATPool); ok && j.Cluster.Network.NAT != nil && pool.PrivateOnly() && !r.natSurvives() {
		nat, err := r.server(ctx, natPool, r.natUserData(natPool, first))
		if err != nil {
			return "", err
		}
		// In a network of its own, any route is that of an earlier run.
		isOwn := func(string) bool { return hetznerdata.OwnsNetwork(j.Cluster) }
		if _, err := provision.EnsureNATRoute(ctx, j.Hetzner, r.infrastructure, nat.GetPrivateIp(), isOwn); err != nil {
			return "", err
		}
		nodes = append(nodes, node.OnServer(nat, natPool, pki.HashToken(j.Saved.Setup.NATToken)))
	}
	host := cmp.Or(client.PublicHost(first.Server), r.infrastructure.GetApiLoadBalancer().GetPublicIpv4(), first.GetPrivateIp())
	if err := r.handOver(ctx, first, host, pool, nodes); err != nil {
		return "", err
	}
	return client.OnPort(layout.ControllerPort, host)[0], nil
}

// firstPool does not go by the file's order, so that reordering pools between two runs changes nothing.
func firstPool(c *spec.Cluster) spec.Pool {
	pools := slices.DeleteFunc(c.Pools(), func(p spec.Pool) bool { return p.Role != spec.RoleControlPlane || p.Count == 0 })
	return slices.MinFunc(pools, func(a, b spec.Pool) int {
		switch {
		case a.PrivateOnly() == b.PrivateOnly():
			return cmp.Compare(a.Name, b.Name)
		case a.PrivateOnly():
			return 1
		default:
			return -1
		}
	})
}

func (r *run) serverName(pool spec.Pool) string {
	return spec.ServerName(r.Cluster.Name, pool.Name, int(r.restored.GetLastIndex()[pool.Name])+1)
}

// survey finds what an earlier run made. If that is not what this run would make, a second first server would found a second cluster.
func (r *run) survey(ctx context.Context, first spec.Pool) (err error) {
	if r.existing, err = r.Hetzner.Servers(ctx, hetznerdata.Selector(r.Saved.ID)); err != nil {
		return err
	}
	made := r.existingServer(r.serverName(first)) != nil
	for _, server := range r.existing {
		isNAT := server.Labels[hetznerdata.LabelRole] == hetznerdata.RoleNAT
		if !made && !isNAT || isNAT && r.Cluster.Network.NAT == nil {
			return finding.FirstApplyChanged.Errorf("an earlier apply made server %s, but the file now begins with %s and does not describe that one", server.Name, r.serverName(first))
		}
	}
	return nil
}

func (r *run) existingServer(name string) *hetznerapi.Server {
	if i := slices.IndexFunc(r.existing, func(s *hetznerapi.Server) bool { return s.Name == name }); i >= 0 {
		return r.existing[i]
	}
	return nil
}

func (r *run) usesStockImage(pool spec.Pool, arch hkctlv1.Arch) bool {
	return hetznerdata.Image(r.Revision.GetImages(), hetznerdata.ImageName(r.Cluster, pool), arch).GetStock()
}

// needsPrograms reports whether the first server takes its programs from hkctl. An older snapshot's controller could not read the claim.
func (r *run) needsPrograms(pool spec.Pool, arch hkctlv1.Arch) bool {
	image, pins := hetznerdata.Image(r.Revision.GetImages(), hetznerdata.ImageName(r.Cluster, pool), arch), r.pins(arch)
	return image.GetStock() || image.GetVersion() != r.Version && pins.Agent != "" && pins.Controller != ""
}
