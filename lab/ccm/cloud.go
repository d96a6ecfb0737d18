// Package ccm is the lab's stand-in for Hetzner's cloud controller manager.
// Its controllers are Kubernetes' own. Cloud is the Hetzner side, which makes
// the requests that release 1.35 of the real one makes.
package ccm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	corelisters "k8s.io/client-go/listers/core/v1"
	cloudprovider "k8s.io/cloud-provider"
)

// Application starts the User-Agent, as it does for the real CCM.
const Application = "hcloud-cloud-controller"

// Process is what the CCM is started with.
type Process struct {
	Args   []string
	Getenv func(string) string
	// Transport leads to Hetzner's API. Nil is the default one.
	Transport http.RoundTripper
	// LookupFailed, if set, hears of each failure to look a server up. The
	// controllers log those too, but to the one log of the whole program.
	LookupFailed func(error)
}

// Cloud is a Hetzner project as the CCM sees it.
type Cloud struct {
	// life ends the calls to which the service controller gives no context of its own.
	life         context.Context
	flags        flags
	getenv       func(string) string
	lookupFailed func(error)
	client       *hcloud.Client
	servers      *serverCache
	robot        *robotAccount          // Nil without Robot's credentials.
	network      *hcloud.Network        // Nil without HCLOUD_NETWORK.
	nodes        corelisters.NodeLister // Set by Run.
}

// Connect makes the checks that the real CCM makes at its start. Pass its error
// to StartFailure. The Cloud works until ctx ends.
func Connect(ctx context.Context, p Process) (_ *Cloud, err error) {
	c := &Cloud{life: ctx, getenv: p.Getenv, lookupFailed: p.LookupFailed}
	if c.flags, err = parseFlags(p.Args); err != nil {
		return nil, err
	}
	if err := c.checkVariables(); err != nil {
		return nil, err
	}
	if err := c.connectRobot(p.Transport); err != nil {
		return nil, err
	}
	c.client = hcloud.NewClient(
		hcloud.WithToken(p.Getenv("HCLOUD_TOKEN")), hcloud.WithEndpoint(p.Getenv("HCLOUD_ENDPOINT")),
		hcloud.WithApplication(Application, "lab"),
		hcloud.WithHTTPClient(&http.Client{Transport: p.Transport, Timeout: 15 * time.Second}),
		hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(250 * time.Millisecond)}))
	if c.servers, err = newServerCache(&c.client.Server, p.Getenv); err != nil {
		return nil, err
	}
	if err := c.probe(ctx); err != nil {
		return nil, fmt.Errorf("hcloud/newCloud: %w", err)
	}
	return c, nil
}

// InstancesV2 implements cloudprovider.Interface.
func (c *Cloud) InstancesV2() (cloudprovider.InstancesV2, bool) { return instances{c}, true }

// LoadBalancer implements cloudprovider.Interface.
func (c *Cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool) {
	return balancers{c}, c.enabled(balancerPrefix + "ENABLED")
}

// Routes implements cloudprovider.Interface.
func (c *Cloud) Routes() (cloudprovider.Routes, bool) {
	return &routes{Cloud: c}, c.network != nil && c.enabled(routesEnabled)
}

// The rest of cloudprovider.Interface, for which the real CCM has no use either.

func (*Cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}
func (*Cloud) Instances() (cloudprovider.Instances, bool)                        { return nil, false }
func (*Cloud) Zones() (cloudprovider.Zones, bool)                                { return nil, false }
func (*Cloud) Clusters() (cloudprovider.Clusters, bool)                          { return nil, false }
func (*Cloud) ProviderName() string                                              { return "hcloud" }
func (*Cloud) HasClusterID() bool                                                { return false }

// StartFailure returns the message with which the real CCM exits.
func StartFailure(err error) string { return "Cloud provider could not be initialized: " + err.Error() }

func (c *Cloud) checkVariables() error {
	switch {
	case c.getenv("HCLOUD_TOKEN") == "":
		return errors.New(`environment variable "HCLOUD_TOKEN" is required`)
	case c.getenv("HCLOUD_ENDPOINT") == "":
		return errors.New(`the lab's CCM never calls Hetzner; set the environment variable "HCLOUD_ENDPOINT"`)
	case c.getenv(balancerPrefix+"LOCATION") != "" && c.getenv(balancerPrefix+"NETWORK_ZONE") != "":
		return fmt.Errorf("invalid value for %q/%q, only one of them can be set", balancerPrefix+"LOCATION", balancerPrefix+"NETWORK_ZONE")
	}
	switch c.getenv(addressFamily) {
	case "", "ipv4", "ipv6", "dualstack":
	default:
		return fmt.Errorf("invalid value for %q, expect one of: ipv4,ipv6,dualstack", addressFamily)
	}
	for _, name := range []string{
		routesEnabled, robotEnabled, zoneLabelEnabled, "HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK", "HCLOUD_METRICS_ENABLED", "HCLOUD_DEBUG",
		balancerPrefix + "ENABLED", balancerPrefix + "USE_PRIVATE_IP", balancerPrefix + "DISABLE_PRIVATE_INGRESS",
		balancerPrefix + "DISABLE_IPV6", balancerPrefix + "DISABLE_PUBLIC_NETWORK", balancerPrefix + "USES_PROXYPROTOCOL",
	} {
		if _, err := strconv.ParseBool(c.getenv(name)); err != nil && c.getenv(name) != "" {
			return fmt.Errorf("failed to parse %s: %w", name, err)
		}
	}
	return nil
}

func (c *Cloud) probe(ctx context.Context) (err error) {
	if name := c.getenv("HCLOUD_NETWORK"); name != "" {
		if c.network, _, err = c.client.Network.Get(ctx, name); err != nil {
			return err
		}
		if c.network == nil {
			return errors.New("Network " + name + " not found")
		}
	}
	_, _, err = c.client.Location.List(ctx, hcloud.LocationListOpts{})
	return err
}

// enabled reads a switch that is on by default.
func (c *Cloud) enabled(variable string) bool {
	on, err := strconv.ParseBool(c.getenv(variable))
	return on || err != nil
}

// await takes the results of a call that starts an action, and waits for it.
func (c *Cloud) await(ctx context.Context) func(*hcloud.Action, *hcloud.Response, error) error {
	return func(action *hcloud.Action, _ *hcloud.Response, err error) error {
		if err != nil {
			return err
		}
		return c.client.Action.WaitFor(ctx, action)
	}
}
