// Package bootstrap is hkctl's part of a first apply: it takes the cluster's
// name at Hetzner, creates the first control plane with the others beside it, and
// hands the cluster to its controller. Killed at any point, it can be run again.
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
	// infrastructure is what servers are ordered with. Complete also has the API's load balancer, which is set up while they are created.
	infrastructure, complete *hkctlv1.Infrastructure
	creator                  *provision.Creator
	// existing are the servers that an earlier run made.
	existing   []*hetznerapi.Server
	wave       wave
	compressor compressor
	// chosen is the private address that the first control plane is to have, or "".
	chosen string
	// proxyRefusal is set by a dial, whose error gRPC would pass on as mere text.
	proxyRefusal atomic.Pointer[string]

	// restored is a backup's record, in a restore. Then the addresses are those of the lost control planes, which surviving agents still dial.
	restored   *hkctlv1.Record
	privateIPs []string
	primaryIPs []*hcloud.PrimaryIP
	// survivors are the servers that a restore finds, and that have been nodes.
	survivors []*hetznerapi.Server
}

// newRun finds what exists. First is the name of the first control plane.
func (j Job) newRun(ctx context.Context, first string) (r *run, err error) {
	r = &run{Job: j, creator: provision.NewCreator(j.Hetzner, j.Saved.ID)}
	r.compressor.results = map[string]func() ([]byte, error){}
	r.wave.name, r.wave.made = hetznerdata.Wave(j.derive("wave")[:12]), map[string]*hetznerapi.Server{}
	if r.existing, err = j.Hetzner.Servers(ctx, hetznerdata.Selector(j.Saved.ID)); err != nil {
		return nil, err
	}
	unclaimed, err := provision.Unclaimed(ctx, j.Hetzner, j.Saved.ID, r.existing, first)
	if err != nil {
		return nil, err
	}
	for _, server := range r.existing {
		switch {
		case server.Name == first && hetznerdata.WaveOf(server) != "":
			return nil, finding.FirstApplyChanged.Errorf("the cluster now begins with %s, which an earlier run ordered to join another control plane", first)
		case server.Name == first, server.Status == hetznerdata.StatusDeleting:
		case unclaimed(server):
			r.wave.made[server.Name] = server
		default:
			r.survivors = append(r.survivors, server)
		}
	}
	return r, nil
}

// stop ends what runs in the background.
func (r *run) stop() {
	r.wave.stop()
	r.compressor.stop()
}

// Lock takes the cluster's name in the project. It is the first write: if Hetzner refuses it, nothing has changed.
func (j Job) Lock(ctx context.Context) error {
	j.Progress.Step("taking the name %s at Hetzner", j.Cluster.Name)
	return provision.Lock(ctx, j.Hetzner, j.Cluster, j.Saved.ID)
}

// Run does all that follows Lock, and returns the address of the controller that now holds the cluster.
func (j Job) Run(ctx context.Context) (address string, err error) {
	pool, name := firstPool(j.Cluster), firstName(j.Cluster)
	r, err := j.newRun(ctx, name)
	if err != nil {
		return "", err
	}
	defer r.stop()
	if err := r.checkExisting(name); err != nil {
		return "", err
	}
	r.survivors, r.chosen = nil, chosenAddress(j.Cluster)
	j.Progress.Step("setting up the network and the firewall")
	if r.infrastructure, err = provision.EnsureForServers(ctx, j.Hetzner, j.Cluster, j.Saved.ID); err != nil {
		return "", err
	}
	first, err := r.firstServer(ctx, name, pool)
	if err != nil {
		return "", err
	}
	return r.start(ctx, pool, first)
}

func (r *run) completeInfrastructure(ctx context.Context) (err error) {
	switch {
	case r.complete != nil:
	case r.restored != nil || !r.Cluster.API.LoadBalancer.Enabled:
		r.complete = r.infrastructure
	default:
		r.Progress.Detail("setting up the API's load balancer meanwhile")
		r.complete, err = provision.Ensure(ctx, r.Hetzner, r.Cluster, r.Saved.ID, loss.Approval{})
	}
	return err
}

// neededNAT names the NAT server that must run before the claim, or is "". A controller with no public address cannot reach Hetzner to make its own way out.
func (r *run) neededNAT() string {
	if pool, ok := hetznerdata.Pool(r.Cluster, spec.NATPool); ok && firstPool(r.Cluster).PrivateOnly() && !r.natSurvives() {
		return r.serverName(pool)
	}
	return ""
}

// start gives the first control plane its way out, and then the cluster.
func (r *run) start(ctx context.Context, pool spec.Pool, first *hetznerapi.Server) (address string, err error) {
	j := r.Job
	nodes := []*hkctlv1.NodeRecord{node.InSlotOf(r.wave.first, node.OnServer(first, pool, pki.HashToken(j.Saved.Setup.FirstToken)))}
	if name := r.neededNAT(); name != "" {
		natPool, _ := hetznerdata.Pool(j.Cluster, spec.NATPool)
		nat, err := r.natServer(ctx, name, natPool, first)
		if err != nil {
			return "", err
		}
		// In a network of its own, any route is that of an earlier run.
		isOwn := func(string) bool { return hetznerdata.OwnsNetwork(j.Cluster) }
		if _, err := provision.EnsureNATRoute(ctx, j.Hetzner, r.infrastructure, nat.GetPrivateIp(), isOwn); err != nil {
			return "", err
		}
		nodes = append(nodes, node.InSlotOf(r.wave.record.GetNodes()[name], node.OnServer(nat, natPool, pki.HashToken(r.token(name)))))
	}
	host := cmp.Or(client.PublicHost(first.Server), r.complete.GetApiLoadBalancer().GetPublicIpv4(), first.GetPrivateIp())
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

// checkExisting refuses servers that this run would not make. They may hold a cluster, beside which a second first server would found another.
func (r *run) checkExisting(first string) error {
	made := r.existingServer(first) != nil
	for _, server := range r.existing {
		isNAT := server.Labels[hetznerdata.LabelRole] == hetznerdata.RoleNAT
		switch {
		case isNAT && r.Cluster.Network.NAT != nil, !isNAT && (made || !slices.Contains(r.survivors, server)):
		case !isNAT && hetznerdata.WaveOf(server) != "":
			f := finding.FirstApplyChanged.Newf("%s is not there, and may have been given the cluster, so %s may hold its data", first, server.Name)
			f.Fix = "If the cluster ever ran, mend the way to its controllers, or use `hkctl restore`. Otherwise run `hkctl destroy` and start again."
			return finding.List{f}.Err()
		default:
			return finding.FirstApplyChanged.Errorf("an earlier apply made server %s, but the file now begins with %s and does not describe that one", server.Name, first)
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
