// Package ccm is the lab's stand-in for Hetzner's cloud controller manager.
// Cloud is its Hetzner side, which any kind of lab machine can use, and Main
// runs that against a real Kubernetes.
package ccm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

// Application starts the User-Agent, as it does for the real CCM.
const Application = "hcloud-cloud-controller"

// Cloud is a Hetzner project as the CCM sees it.
type Cloud struct {
	client  *hcloud.Client
	getenv  func(string) string
	network *hcloud.Network // Nil without HCLOUD_NETWORK.
}

// Connect makes the checks that the real CCM makes at its start, from the same
// variables. Pass its error to StartFailure. A nil transport is the default one.
func Connect(ctx context.Context, getenv func(string) string, transport http.RoundTripper) (*Cloud, error) {
	c := &Cloud{getenv: getenv}
	if err := c.checkVariables(); err != nil {
		return nil, err
	}
	c.client = hcloud.NewClient(
		hcloud.WithToken(getenv("HCLOUD_TOKEN")), hcloud.WithEndpoint(getenv("HCLOUD_ENDPOINT")),
		hcloud.WithApplication(Application, "lab"),
		hcloud.WithHTTPClient(&http.Client{Transport: transport, Timeout: 15 * time.Second}),
		hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(250 * time.Millisecond)}))
	if err := c.probe(ctx); err != nil {
		return nil, fmt.Errorf("hcloud/newCloud: %w", err)
	}
	return c, nil
}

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
		routesEnabled, zoneLabelEnabled, "HCLOUD_NETWORK_DISABLE_ATTACHED_CHECK", "HCLOUD_METRICS_ENABLED", "HCLOUD_DEBUG",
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
