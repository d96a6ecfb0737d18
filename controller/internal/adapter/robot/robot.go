// Package robot is the little that hkctl does with Hetzner's Robot: it finds a dedicated
// server, and resets one. It never orders, installs, renames or cancels anything.
package robot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	hrobot "github.com/syself/hrobot-go"
	"github.com/syself/hrobot-go/models"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const requestTimeout = 15 * time.Second

// Client calls Robot's web service. It repeats nothing, since a few failed logins get an address blocked.
type Client struct {
	Credentials spec.Robot
	// Endpoint is empty for Hetzner's own.
	Endpoint  string
	Transport http.RoundTripper
}

// bound gives a context to the requests of a library that takes none.
type bound struct {
	ctx  context.Context
	next http.RoundTripper
}

func (b bound) RoundTrip(r *http.Request) (*http.Response, error) {
	return b.next.RoundTrip(r.WithContext(b.ctx))
}

func (c Client) api(ctx context.Context) (hrobot.RobotClient, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	api := hrobot.NewBasicAuthClientWithCustomHttpClient(c.Credentials.User.Reveal(), c.Credentials.Password.Reveal(), &http.Client{Transport: bound{ctx, c.Transport}})
	if c.Endpoint != "" {
		api.SetBaseURL(strings.TrimSuffix(c.Endpoint, "/"))
	}
	return api, cancel
}

// Check reports credentials with which the CCM could not list the servers. It would then update no load balancer at all.
func (c Client) Check(ctx context.Context) error {
	api, cancel := c.api(ctx)
	defer cancel()
	switch _, err := api.ServerGetList(); {
	case models.IsError(err, models.ErrorCodeServerNotFound):
		return refusal(finding.RobotRefused.Newf("Robot lists no server for this user, and the CCM would then update no load balancer"), "Leave `robot` out until the account has a server.")
	case err != nil:
		return explain(err, "list the dedicated servers")
	}
	return nil
}

// Named returns the server of a name, or nil.
func (c Client) Named(ctx context.Context, name string) (*hkctlv1.RobotServer, error) {
	api, cancel := c.api(ctx)
	defer cancel()
	servers, err := api.ServerGetList()
	// Robot answers an empty list with this error.
	if err != nil && !models.IsError(err, models.ErrorCodeServerNotFound) {
		return nil, explain(err, "list the dedicated servers")
	}
	switch servers = slices.DeleteFunc(servers, func(s models.Server) bool { return s.Name != name }); len(servers) {
	case 0:
		return nil, nil
	case 1:
		return &hkctlv1.RobotServer{Number: int64(servers[0].ServerNumber), Ipv4: servers[0].ServerIP}, nil
	}
	return nil, refusal(finding.RobotRefused.Newf("%d servers in Robot are named %q", len(servers), name), "Give each its own name in Robot.")
}

// Reset presses a server's reset button, or its power button if it is off.
func (c Client) Reset(ctx context.Context, number int64) (wasOff bool, err error) {
	api, cancel := c.api(ctx)
	defer cancel()
	doing := fmt.Sprintf("reset server %d", number)
	options, err := api.ResetGet(int(number))
	if err != nil {
		return false, explain(err, doing)
	}
	kind := models.ResetTypeHardware
	if wasOff = options.OperatingStatus == "shut off"; wasOff {
		kind = models.ResetTypePower
	}
	// Any other kind would do nothing to a hung server, or call out a technician.
	if !slices.Contains(options.Type, kind) {
		return false, refusal(finding.RobotRefused.Newf("Robot offers no reset of the type %q for server %d", kind, number), "Order a manual reset in Robot.")
	}
	if _, err := api.ResetSet(int(number), &models.ResetSetInput{Type: kind}); err != nil {
		return false, explain(err, doing)
	}
	return wasOff, nil
}

func explain(err error, doing string) error {
	answer, answered := errors.AsType[models.Error](err)
	if !answered {
		return refusal(finding.RobotRefused.Newf("%s: no usable answer from Robot: %v", doing, err), "Try again. If it lasts, see status.hetzner.com.")
	}
	fix := finding.RobotRefused.Fix
	switch answer.Code {
	case models.ErrorCodeUnauthorized:
		fix = "Put a web service user and its password under `robot`, and apply. Repeated failures make Robot block the address for a while."
	case models.ErrorCodeRateLimitExceeded:
		fix = "Wait up to an hour, or use Robot's website."
	}
	return refusal(finding.RobotRefused.Newf("%s: Robot refused: %v", doing, answer), fix)
}

func refusal(f *hkctlv1.Finding, fix string) error {
	f.Fix = fix
	return finding.Refusal(f)
}
