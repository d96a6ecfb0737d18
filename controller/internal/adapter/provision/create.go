package provision

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/slots"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	catalogueLife = 10 * time.Minute
	// stockLife is how old the stock may be that a sold-out finding lists.
	stockLife = 10 * time.Second
	// placedMemory outlasts the time from choosing a location to its being in the record.
	placedMemory = 30 * time.Second
)

// Order asks for one server.
type Order struct {
	Cluster        *spec.Cluster
	Infrastructure *hkctlv1.Infrastructure
	// Images are the revision's.
	Images []*hkctlv1.Image
	// Pool is a static pool's name, or spec.NATPool.
	Pool     string
	Name     string
	UserData string
	// UserDataFor, if set, replaces UserData. A fallback may have another architecture than the pool's type.
	UserDataFor func(hkctlv1.Arch) (string, error)
	// Siblings gives, by name, the location of each server that stays in the pool.
	Siblings map[string]string
	// Slot, if set, keeps the server where it can have what the slot owns.
	Slot *hkctlv1.Slot
	// Stopped leaves the server off, for StartAt.
	Stopped bool
	// Detached also leaves it out of the network, so that StartAt need not undo Hetzner's choice of an address.
	Detached bool
	// Wave, if set, is the value of hetznerdata.LabelWave.
	Wave string
	// Parked leaves it off and with no public address, for Unpark.
	Parked bool
	// PrimaryIPs are free ones, of which the server takes the first of each kind in its location.
	PrimaryIPs []*hcloud.PrimaryIP
}

// Creator creates a cluster's servers. Keep one for as long as the client: it is
// safe for hundreds of calls at once, and they share what it learns.
type Creator struct {
	client *hetznerapi.Client
	id     string
	stock  *stock
	groups groups

	catalogueTurn semaphore
	catalogue     *hetznerdata.Catalogue
	catalogueRead time.Time

	mu     sync.Mutex
	placed map[string]placed
}

type placed struct {
	pool, location string
	at             time.Time
}

// NewCreator returns a Creator. It makes no request.
func NewCreator(client *hetznerapi.Client, clusterID string) *Creator {
	return &Creator{client: client, id: clusterID, stock: newStock(), groups: groups{turn: newSemaphore()}, catalogueTurn: newSemaphore(), placed: map[string]placed{}}
}

// CreateServer creates a server with one request, or returns the one that an
// earlier attempt made. It does not wait: the server may lack its private
// address until a later listing, and may yet fail (see WhyFailed).
func (c *Creator) CreateServer(ctx context.Context, order Order) (server *hetznerapi.Server, err error) {
	defer func() { err = forNode(err, order.Name) }()
	pool, ok := hetznerdata.Pool(order.Cluster, order.Pool)
	if !ok {
		return nil, fmt.Errorf("create server %q: the cluster has no pool %q", order.Name, order.Pool)
	}
	allowed := slots.Placements(order.Slot, pool)
	candidates := slices.DeleteFunc(c.candidates(order, pool), func(at spec.Placement) bool { return len(allowed) > 0 && !slices.Contains(allowed, at) })
	number, sorted := c.stock.begin(candidates)
	catalogue, err := c.readCatalogue(ctx, catalogueLife)
	if err != nil {
		return nil, err
	}
	p := newPass(c.client, order.Cluster, c.id)
	var seat *group
	if pool.PlacementGroup.On() {
		if seat, err = c.groups.reserve(ctx, p, pool.Name); err != nil {
			return nil, err
		}
		defer func() { c.groups.endReservation(err != nil) }()
	}
	asked := false
	for _, at := range sorted {
		serverType := catalogue.Types[at.Type]
		if offer, offered := serverType.Offers[at.Location]; !offered || offer.Gone(time.Now()) {
			continue
		}
		name := hetznerdata.ImageName(order.Cluster, pool)
		image := hetznerdata.Image(order.Images, name, serverType.Arch)
		if image == nil {
			return nil, finding.ImageUnusable.Errorf("no %s image of %s was resolved for %s", hetznerdata.ArchName(serverType.Arch), name, at.Type)
		}
		if order.UserDataFor != nil {
			if order.UserData, err = order.UserDataFor(serverType.Arch); err != nil {
				return nil, err
			}
		}
		err = c.stock.try(ctx, number, at, func() (err error) {
			asked = true
			options := p.serverOptions(order, pool, at, image)
			if seat != nil {
				if options.PlacementGroup, err = seat.ensure(ctx, p, pool); err != nil {
					return err
				}
			}
			if server, err = p.createServer(ctx, options); server != nil {
				server.LabelKeys = slices.Sorted(maps.Keys(pool.ServerLabels))
			}
			return err
		})
		if !hetznerapi.IsSoldOut(err) {
			return server, err
		}
	}
	// A server that an earlier attempt made must not be lost because no other can be ordered.
	// An order that was answered with no request leaves that to the next listing.
	if asked {
		if earlier, err := c.client.ServerNamed(ctx, order.Name); err != nil || earlier != nil && hetznerdata.Owned(earlier.Labels, c.id) {
			return earlier, err
		}
	}
	return nil, c.soldOut(ctx, pool, candidates, order.Slot)
}

// candidates begins with the pool's location that has the fewest of its servers,
// and ends with the pool's other locations, which its file allows too.
func (c *Creator) candidates(order Order, pool spec.Pool) []spec.Placement {
	if len(pool.AllLocations()) < 2 {
		return pool.Placements()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.placed, func(name string, p placed) bool { return name == order.Name || time.Since(p.at) > placedMemory })
	counts := map[string]int{}
	for name, location := range order.Siblings {
		if name != order.Name {
			counts[location]++
		}
	}
	for name, p := range c.placed {
		if _, counted := order.Siblings[name]; !counted && p.pool == pool.Name {
			counts[p.location]++
		}
	}
	n, _ := spec.ServerNumber(order.Cluster.Name, pool.Name, order.Name)
	emptiest := slots.EmptiestLocation(pool, n, counts)
	c.placed[order.Name] = placed{pool: pool.Name, location: emptiest, at: time.Now()}
	candidates := pool.PlacementsIn(emptiest)
	for _, other := range pool.Placements() {
		if !slices.Contains(candidates, other) {
			candidates = append(candidates, other)
		}
	}
	return candidates
}

func (c *Creator) readCatalogue(ctx context.Context, maxAge time.Duration) (*hetznerdata.Catalogue, error) {
	if err := c.catalogueTurn.take(ctx); err != nil {
		return nil, err
	}
	defer c.catalogueTurn.release()
	if time.Since(c.catalogueRead) > maxAge {
		catalogue, err := c.client.Catalogue(ctx)
		if err != nil {
			return nil, err
		}
		c.catalogue, c.catalogueRead = catalogue, time.Now()
	}
	return c.catalogue, nil
}

// CheckStock fails if Hetzner lists none of the placements that a slot's next server may have as available.
func (c *Creator) CheckStock(ctx context.Context, pool spec.Pool, slot *hkctlv1.Slot) error {
	catalogue, err := c.readCatalogue(ctx, stockLife)
	if err != nil {
		return err
	}
	allowed := slots.Placements(slot, pool)
	inStock := func(at spec.Placement) bool {
		return catalogue.Types[at.Type].Offers[at.Location].Orderable(time.Now())
	}
	if len(allowed) == 0 || slices.ContainsFunc(allowed, inStock) {
		return nil
	}
	return c.soldOut(ctx, pool, allowed, slot)
}

func (c *Creator) soldOut(ctx context.Context, pool spec.Pool, tried []spec.Placement, slot *hkctlv1.Slot) error {
	names := make([]string, len(tried))
	for i, at := range tried {
		names[i] = hetznerdata.Placed(at).String()
	}
	f := finding.SoldOut.Newf("pool %q cannot grow: Hetzner has no %s", pool.Name, strings.Join(names, ", and no "))
	if catalogue, err := c.readCatalogue(ctx, stockLife); err == nil {
		f.Evidence = catalogue.Without(tried).Alternatives(tried[0].Type, tried[0].Location, time.Now())
	}
	home, why := slots.Home(slot, pool), "its volumes are"
	if addresses := slots.PrimaryIPs(slot, pool); home == "" && len(addresses) > 0 {
		home, why = addresses[0].GetLocation(), "its public address is"
	}
	if home != "" {
		f.Message += "; the server must be in " + home + ", where " + why
		f.Fix = "Add a type that can be ordered in " + home + " to the pool's `fallback`, or wait for stock, and run `hkctl apply`. A fallback in another location does not help."
	}
	return finding.List{f}.Err()
}

func (p *pass) serverOptions(order Order, pool spec.Pool, at spec.Placement, image *hkctlv1.Image) hcloud.ServerCreateOpts {
	options := hcloud.ServerCreateOpts{
		Name: order.Name, UserData: order.UserData, Labels: p.serverLabels(pool, ""),
		ServerType: &hcloud.ServerType{Name: at.Type}, Location: &hcloud.Location{Name: at.Location}, Image: &hcloud.Image{ID: image.GetId()},
		SSHKeys:   []*hcloud.SSHKey{{ID: order.Infrastructure.GetSshKeyId()}},
		PublicNet: &hcloud.ServerCreatePublicNet{EnableIPv4: pool.PublicIPv4.On(), EnableIPv6: pool.PublicIPv6.On()},
	}
	if order.Wave != "" {
		options.Labels[hetznerdata.LabelWave] = order.Wave
	}
	joinsLater := order.Detached || hetznerdata.ChoosesSubnet(order.Cluster)
	if order.Stopped || order.Parked || joinsLater {
		options.StartAfterCreate = new(false)
	}
	if order.Parked {
		options.PublicNet = &hcloud.ServerCreatePublicNet{}
	}
	if options.PublicNet.EnableIPv4 {
		options.PublicNet.IPv4 = firstOfKind(order.PrimaryIPs, hcloud.PrimaryIPTypeIPv4, at.Location)
	}
	if options.PublicNet.EnableIPv6 {
		options.PublicNet.IPv6 = firstOfKind(order.PrimaryIPs, hcloud.PrimaryIPTypeIPv6, at.Location)
	}
	if id := order.Infrastructure.GetNetworkId(); id != 0 && !joinsLater {
		options.Networks = []*hcloud.Network{{ID: id}}
	}
	if !pool.PrivateOnly() && !order.Parked { // Hetzner refuses a firewall on a server with no public interface.
		options.Firewalls = []*hcloud.ServerCreateFirewall{{Firewall: hcloud.Firewall{ID: order.Infrastructure.GetFirewallId()}}}
	}
	return options
}

func (p *pass) createServer(ctx context.Context, options hcloud.ServerCreateOpts) (*hetznerapi.Server, error) {
	made, err := creation[hcloud.Server]{
		kind: "server", name: options.Name, byName: p.api.Server.GetByName,
		labels: func(s *hcloud.Server) map[string]string { return s.Labels },
		create: func() (*hcloud.Server, error) {
			result, _, err := p.api.Server.Create(ctx, options)
			return result.Server, err
		},
	}.run(ctx, p.id)
	// Hetzner may check the quota before the name, and our own earlier attempt may be what filled it.
	if hetznerapi.Code(err) == hcloud.ErrorCodeResourceLimitExceeded {
		if earlier, _ := p.client.ServerNamed(ctx, options.Name); earlier != nil && hetznerdata.Owned(earlier.Labels, p.id) {
			return earlier, nil
		}
		return nil, hetznerapi.Explain(errors.Unwrap(err), "create a %s in %s", options.ServerType.Name, options.Location.Name)
	}
	return hetznerapi.ServerOf(made), err
}

// forNode names the node in an error's findings, which other orders may share.
func forNode(err error, node string) error {
	shared, ok := errors.AsType[*finding.Error](err)
	if !ok {
		return err
	}
	own := &finding.Error{Code: shared.Code, Cause: shared.Cause}
	for _, f := range shared.Findings {
		f = proto.CloneOf(f)
		f.Node = node
		own.Findings = append(own.Findings, f)
	}
	return own
}
