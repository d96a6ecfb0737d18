// Package hetznerapi adapts hcloud-go: it retries by error code, bounds every wait,
// spends the project's request budget with care, and explains Hetzner's errors.
package hetznerapi

import (
	"cmp"
	"net/http"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// Options configure a Client.
type Options struct {
	Token string
	// Endpoint includes /v1. Empty for Hetzner's own.
	Endpoint string
	// Transport is nil for the default one.
	Transport http.RoundTripper
	// OnWait, if set, is told when requests begin to wait for the rate limit.
	OnWait func(*hkctlv1.Finding)
}

// Client talks to one Hetzner project. It is safe for concurrent use, and runs
// no goroutine of its own. Share one, so that its callers share the budget.
type Client struct {
	// API is the SDK, with its own retries off. Pass its errors to Explain,
	// and its actions to Wait.
	API *hcloud.Client

	budget *budget
	poller poller
}

// New returns a client. It makes no request.
func New(options Options) *Client {
	budget := newBudget(options.OnWait)
	next := options.Transport
	if next == nil {
		next = http.DefaultTransport
	}
	return &Client{budget: budget, API: hcloud.NewClient(
		hcloud.WithToken(options.Token),
		hcloud.WithEndpoint(cmp.Or(options.Endpoint, hcloud.Endpoint)),
		hcloud.WithApplication("hkctl", version.Current()),
		hcloud.WithRetryOpts(hcloud.RetryOpts{MaxRetries: 0}),
		hcloud.WithHTTPClient(&http.Client{Transport: &transport{next: next, budget: budget, slots: make(chan struct{}, maxInFlight)}}),
	)}
}

// Waiting returns a warning while requests wait for the rate limit, and otherwise nil.
func (c *Client) Waiting() *hkctlv1.Finding { return c.budget.warning() }

// Requests returns how many requests the client has sent, retries included.
func (c *Client) Requests() int { return c.budget.spent() }

// Labelled returns list options for the given label selector.
func Labelled(selector string) hcloud.ListOpts {
	return hcloud.ListOpts{LabelSelector: selector, PerPage: pageSize}
}

// pageSize is the most that Hetzner gives.
const pageSize = 50
