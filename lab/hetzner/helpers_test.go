package hetzner_test

import (
	"crypto/ed25519"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/crypto/ssh"

	"github.com/hkctl/hkctl/lab/hetzner"
)

// project is an API with an ordinary client, which never retries.
type project struct {
	*hcloud.Client
	api *hetzner.API
	t   *testing.T
}

func newProject(t *testing.T, options hetzner.Options) project {
	api := hetzner.New(options)
	t.Cleanup(api.Close)
	return project{clientOf(api.Token(), api.Transport()), api, t}
}

func clientOf(token string, transport http.RoundTripper) *hcloud.Client {
	return hcloud.NewClient(
		hcloud.WithEndpoint(hetzner.Endpoint), hcloud.WithToken(token), hcloud.WithHTTPClient(&http.Client{Transport: transport}),
		hcloud.WithRetryOpts(hcloud.RetryOpts{}), hcloud.WithPollOpts(hcloud.PollOpts{BackoffFunc: hcloud.ConstantBackoff(5 * time.Millisecond)}))
}

// ok unwraps a call that must succeed. The panic names the test's line.
func ok[T any](result T, _ *hcloud.Response, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func errOf[T any](_ T, _ *hcloud.Response, err error) error { return err }

func last[T any](_ T, err error) error { return err }

func (p project) check(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatal(err)
	}
}

func (p project) wait(actions ...*hcloud.Action) {
	p.t.Helper()
	p.check(p.Action.WaitFor(p.t.Context(), actions...))
}

func (p project) refused(code hcloud.ErrorCode, err error) {
	p.t.Helper()
	if !hcloud.IsError(err, code) {
		p.t.Errorf("got %v, want %s", err, code)
	}
}

func (p project) inject(name string, args ...string) string {
	p.t.Helper()
	said, err := p.api.Inject(name, args...)
	p.check(err)
	return said
}

func order(name string, changes ...func(*hcloud.ServerCreateOpts)) hcloud.ServerCreateOpts {
	opts := hcloud.ServerCreateOpts{
		Name: name, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"}, Location: &hcloud.Location{Name: "fsn1"},
	}
	for _, change := range changes {
		change(&opts)
	}
	return opts
}

func (p project) server(name string, changes ...func(*hcloud.ServerCreateOpts)) *hcloud.Server {
	p.t.Helper()
	made := ok(p.Server.Create(p.t.Context(), order(name, changes...)))
	p.wait(append(made.NextActions, made.Action)...)
	return ok(p.Server.GetByID(p.t.Context(), made.Server.ID))
}

func in(n *hcloud.Network) func(*hcloud.ServerCreateOpts) {
	return func(o *hcloud.ServerCreateOpts) { o.Networks = []*hcloud.Network{n} }
}

func labelled(labels map[string]string) func(*hcloud.ServerCreateOpts) {
	return func(o *hcloud.ServerCreateOpts) { o.Labels = labels }
}

func cidr(text string) *net.IPNet {
	_, parsed, err := net.ParseCIDR(text)
	if err != nil {
		panic(err)
	}
	return parsed
}

func subnet(text string) hcloud.NetworkSubnet {
	return hcloud.NetworkSubnet{Type: hcloud.NetworkSubnetTypeCloud, IPRange: cidr(text), NetworkZone: hcloud.NetworkZoneEUCentral}
}

func (p project) network(name string) *hcloud.Network {
	return ok(p.Network.Create(p.t.Context(), hcloud.NetworkCreateOpts{
		Name: name, IPRange: cidr("10.0.0.0/16"), Subnets: []hcloud.NetworkSubnet{subnet("10.0.0.0/24")},
	}))
}

func tcpIn(port string) hcloud.FirewallRule {
	return hcloud.FirewallRule{
		Direction: hcloud.FirewallRuleDirectionIn, Protocol: hcloud.FirewallRuleProtocolTCP, Port: &port, SourceIPs: []net.IPNet{*cidr("0.0.0.0/0")},
	}
}

func publicKey() string {
	key, err := ssh.NewPublicKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)).Public())
	if err != nil {
		panic(err)
	}
	return string(ssh.MarshalAuthorizedKey(key))
}
