package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// errVanished is for a server that Hetzner accepted and then took back.
var errVanished = errors.New("the server no longer exists")

func (r *run) order(pool spec.Pool, name string) provision.Order {
	return provision.Order{Cluster: r.Cluster, Infrastructure: r.infrastructure, Images: r.Revision.GetImages(), Pool: pool.Name, Name: name}
}

// firstServer returns the first control plane once it runs and has its addresses. The wave begins on the way.
func (r *run) firstServer(ctx context.Context, name string, pool spec.Pool) (*hetznerapi.Server, error) {
	r.Progress.Step("creating server %s", name)
	order, addresses := r.order(pool, name), r.privateIPs
	order.UserDataFor, order.Wave, order.PrimaryIPs = r.firstUserData(pool), string(r.wave.name), r.primaryIPs
	order.Stopped, order.Detached = len(addresses) > 0, r.chosen != ""
	if order.Detached {
		addresses = []string{r.chosen}
	}
	earlier := r.existingServer(name)
	first, err := r.server(ctx, pool, order, earlier, func(server *hetznerapi.Server) error {
		if r.needsPrograms(pool, server.GetArch()) {
			r.compressor.begin(ctx, r.Libexec, server.GetArch())
		}
		if err := r.beginWave(ctx, pool, server); err != nil {
			return err
		}
		if err := r.completeInfrastructure(ctx); err != nil {
			return err
		}
		// An earlier run may have left it out of the network under another file.
		unattached := server.GetPrivateIp() == "" && r.infrastructure.GetNetworkId() != 0 && (order.Detached || server == earlier && server.Status == hetznerdata.StatusOff)
		if !order.Stopped && !unattached {
			return nil
		}
		r.Progress.Detail("up to %s; it gets its private address once Hetzner has made it", hetznerdata.CreationLimit)
		err := provision.StartAt(ctx, r.Hetzner, r.Cluster, r.infrastructure.GetNetworkId(), server.GetId(), addresses, hetznerdata.CreationLimit+r.BootTimeout)
		if err != nil {
			// One that Hetzner failed to create stays off, and is given back while it is awaited.
			if failed, _ := r.creator.WhyFailed(ctx, server.Server); failed.Command == "create_server" {
				return nil
			}
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return first, r.beginWave(ctx, pool, first)
}

// natServer returns the first NAT server once it runs and has its addresses.
func (r *run) natServer(ctx context.Context, name string, pool spec.Pool, first *hetznerapi.Server) (*hetznerapi.Server, error) {
	r.Progress.Step("creating server %s", name)
	r.wave.nats.Wait()
	order := r.orderBeside(pool, name, first.GetPrivateIp())
	made := cmp.Or(r.wave.servers()[name], r.existingServer(name))
	// No controller can replace it, since none has a way out without it.
	if r.wave.servers()[name] != nil && !r.canJoin(made, first) {
		r.Progress.Step("giving back %s, which was ordered for another first control plane", name)
		if err := provision.DeleteAndAwait(ctx, r.Hetzner, node.Unwanted(made), loss.Approve(loss.Server(made.GetId()))); err != nil {
			return nil, err
		}
		made = nil
		r.Progress.Step("creating server %s", name)
	}
	return r.server(ctx, pool, order, made, func(*hetznerapi.Server) error { return nil })
}

// server returns a server once it runs and has its addresses. It orders one unless it is given one, and
// again if Hetzner takes that back. Ordered is called with each.
func (r *run) server(ctx context.Context, pool spec.Pool, order provision.Order, server *hetznerapi.Server, ordered func(*hetznerapi.Server) error) (_ *hetznerapi.Server, err error) {
	for tries := len(pool.Placements()); ; tries-- {
		if server == nil {
			if server, err = r.creator.CreateServer(ctx, order); err != nil {
				return nil, err
			}
		}
		if err := ordered(server); err != nil {
			return nil, err
		}
		running, err := r.awaitRunning(ctx, server, pool)
		if !errors.Is(err, errVanished) {
			return running, err
		}
		cause := r.whyFailed(ctx, server)
		if tries == 0 {
			return nil, hetznerapi.Explain(cmp.Or(cause, err), "create server %q", order.Name)
		}
		server = nil
	}
}

// whyFailed returns why Hetzner could not create or start the server, if it says.
func (r *run) whyFailed(ctx context.Context, server *hetznerapi.Server) error {
	action, _ := r.creator.WhyFailed(ctx, server.Server) // Only an explanation is lost with it.
	return action.Err
}

func (r *run) awaitRunning(ctx context.Context, server *hetznerapi.Server, pool spec.Pool) (*hetznerapi.Server, error) {
	start, onAt, unstuck := time.Now(), time.Now(), false
	var making time.Duration
	polls := sleep.Doubling(100*time.Millisecond, 2*time.Second)
	for {
		addressed := r.infrastructure.GetNetworkId() == 0 || server.GetPrivateIp() != ""
		if server.Status == hetznerdata.StatusRunning && addressed {
			return server, nil
		}
		if server.Status != hetznerdata.StatusOff || server.Busy {
			onAt = time.Now()
		}
		limit := r.BootTimeout
		if server.Status == hetznerdata.StatusInitializing {
			limit, making = max(limit, hetznerdata.CreationLimit), time.Since(start)
		} else {
			limit += making // The time that Hetzner takes to copy a snapshot is no part of the boot.
		}
		r.Progress.Detail("up to %s; Hetzner says %s", limit.Round(time.Second), server.Status)
		stuck := server.Status == hetznerdata.StatusOff && !server.Busy && time.Since(onAt) >= provision.OffLimit(r.Cluster)
		if time.Since(start) > limit || stuck && unstuck {
			return nil, r.unansweredError(ctx, server, time.Since(start), "")
		}
		if stuck {
			if err := r.unstick(ctx, node.OnServer(server, pool)); err != nil {
				return nil, err
			}
			onAt, unstuck = time.Now(), true
		}
		if err := sleep.OrFail(ctx, polls.NextBackOff()); err != nil {
			return nil, err
		}
		now, err := r.Hetzner.Server(ctx, server.GetId())
		if err != nil {
			return nil, err
		} else if now == nil {
			return nil, errVanished
		}
		server = now
	}
}

func (r *run) unstick(ctx context.Context, n *hkctlv1.NodeRecord) error {
	givenBack, err := r.creator.Unstick(ctx, r.Cluster, r.infrastructure.GetNetworkId(), n)
	switch {
	case err != nil:
	case givenBack:
		r.Progress.Step("giving back %s, which Hetzner failed to create", n.GetName())
	case hetznerdata.ChoosesSubnet(r.Cluster):
		r.Progress.Detail("started it in the subnet %s", r.Cluster.Network.Subnet)
	default:
		r.Progress.Step("powering on %s, which stayed off", n.GetName())
	}
	return err
}

// unansweredError explains a server that does not answer. Attempt is what came of the last try, if there was one.
func (r *run) unansweredError(ctx context.Context, server *hetznerapi.Server, waited time.Duration, attempt string) error {
	f := finding.FirstServerSilent.Newf("server %s has not answered in %s; Hetzner says that it is %s", server.Name, waited.Round(time.Second), server.Status)
	f.Node = server.Name
	f.Evidence = []string{fmt.Sprintf("server %d, %s in %s, image %d", server.GetId(), server.GetType(), server.GetLocation(), server.GetImageId())}
	if attempt != "" {
		f.Evidence = append(f.Evidence, attempt)
	}
	if r.infrastructure.GetNetworkId() != 0 && server.GetPrivateIp() == "" {
		f.Evidence = append(f.Evidence, "it has no address in the private network")
	}
	if cause := r.whyFailed(ctx, server); cause != nil {
		f.Evidence = append(f.Evidence, cause.Error())
	}
	if server.Status == hetznerdata.StatusOff {
		f.Fix = fmt.Sprintf("Power it on with `hcloud server poweron %s`, or delete it, then run `hkctl apply` again.", server.Name)
	} else {
		f.Fix = fmt.Sprintf("Check that firewall.controller_sources has your address, and that your network lets you out to the port above. "+
			"To see its screen, %s. `hkctl apply` waits again; --boot-timeout waits longer.", client.Console(server.Name))
	}
	if r.restored != nil {
		f.Fix = strings.ReplaceAll(f.GetFix(), "hkctl apply", "hkctl restore")
	}
	return finding.List{f}.Err()
}
