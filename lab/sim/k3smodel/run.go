package k3smodel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/token"
	"github.com/hkctl/hkctl/lab/sim/vnet"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// execFailed is systemd's status for a program that it could not run.
	execFailed = 203
	// retry is how soon a wait looks again, and complain how often it says why.
	retry    = 100 * time.Millisecond
	complain = 5 * time.Second
	// lingers is how long k3s takes to exit once its kubelet has.
	lingers = 10 * time.Second
)

// shutdown is a failure after which k3s exits with status 0.
type shutdown struct{ error }

// run is one start of k3s.
type run struct {
	*Node
	config  *config.Config
	version string
	name    string
	// address is the node's own, for etcd.
	address netip.Addr
	write   func(line string)
	ready   func()
	// hasKubelet is set once it has started one.
	hasKubelet bool
	// said is when each line was last logged.
	said map[string]time.Time
}

// Service is the program behind k3s.service and k3s-agent.service.
func (n *Node) Service(ctx context.Context, p *memhost.Process) int {
	version, executable := n.versionOf(p.Binary)
	if !executable {
		p.Log("Failed at step EXEC spawning " + p.Argv[0] + ": Exec format error")
		return execFailed
	}
	r := &run{Node: n, version: version, write: p.Log, ready: p.Ready, said: map[string]time.Time{}}
	return r.exit(ctx, r.main(ctx, p.Argv[1:]))
}

func (r *run) exit(ctx context.Context, err error) int {
	if cause, ok := errors.AsType[shutdown](err); ok && ctx.Err() == nil {
		r.log(signature.Error, signature.Shutdown(cause.Error()))
		for began := time.Now(); r.hasKubelet && time.Since(began) < lingers && broadcast.Sleep(ctx, lingers/20); {
			r.log(signature.Error, signature.ShutdownNoise)
		}
	} else if err != nil && ctx.Err() == nil {
		r.log(signature.Fatal, err.Error())
		return 1
	}
	return 0
}

func (r *run) main(ctx context.Context, args []string) (err error) {
	if len(args) == 0 || args[0] != string(config.Server) && args[0] != string(config.Agent) {
		return fmt.Errorf("No help topic for %q", args) //nolint:staticcheck // k3s's words.
	}
	if r.config, err = r.load(config.Role(args[0]), args[1:]); err != nil {
		return err
	}
	if r.redirectLog(r.config) {
		r.ready() // The process that copies the log cannot tell when k3s is.
	}
	for _, warning := range r.config.Warnings {
		r.log(signature.Warning, warning)
	}
	r.name, r.address = cmp.Or(r.config.String("node-name"), r.machine.Name), r.ownAddress()
	r.log(signature.Info, "Starting k3s "+r.version)
	if failure := r.failure.Load(); failure != nil {
		return r.suffer(ctx, *failure)
	}
	if r.config.Role == config.Agent {
		return r.agent(ctx)
	}
	if r.config.Bool("cluster-reset") {
		return r.reset()
	}
	return r.server(ctx)
}

// redirectLog reports whether the config sends all that k3s prints to a file.
func (r *run) redirectLog(c *config.Config) bool {
	file, journal := c.String("log"), r.write
	if file != "" {
		r.write = func(line string) {
			if r.writeText(file, line); c.Bool("alsologtostderr") { // The model keeps only the last line.
				journal(line)
			}
		}
	}
	return file != ""
}

func (r *run) log(level signature.Level, message string) {
	r.write(signature.Line(r.machine.Host.Host().OS.Now(), level, message))
}

// repeat logs a message, unless it did so a moment ago.
func (r *run) repeat(level signature.Level, message string) {
	if time.Since(r.said[message]) >= complain {
		r.said[message] = time.Now()
		r.log(level, message)
	}
}

// await repeats try for as long as it returns a complaint.
func (r *run) await(ctx context.Context, try func() (complaint string, err error)) error {
	for {
		complaint, err := try()
		if complaint == "" || err != nil {
			return err
		}
		if r.repeat(signature.Info, complaint); !broadcast.Sleep(ctx, retry) {
			return ctx.Err()
		}
	}
}

func (r *run) pause(ctx context.Context) error {
	broadcast.Sleep(ctx, r.world.timing.Start)
	return ctx.Err()
}

// ownAddress is node-ip, else that of flannel-iface, else that of the default route.
func (r *run) ownAddress() netip.Addr {
	for _, text := range r.config.Split("node-ip") {
		if ip, err := netip.ParseAddr(text); err == nil {
			return ip
		}
	}
	if card, err := r.machine.Host.Host().Network.Interface(r.config.String("flannel-iface")); err == nil && len(card.Addresses) > 0 {
		return card.Addresses[0].Addr()
	}
	return r.machine.DefaultAddress()
}

// checkMachine makes the refusals that depend on the machine.
func (r *run) checkMachine() error {
	h := r.machine.Host.Host()
	if name := r.config.String("flannel-iface"); name != "" {
		if _, err := h.Network.Interface(name); err != nil {
			return errors.New(signature.NoInterface(name))
		}
	}
	if !r.machine.Net.Guest().Holds(r.address) {
		return shutdown{errors.New(signature.NoNodeIP(r.address.String()))}
	}
	if h.SELinux.Mode() != host.SELinuxOff {
		if label, _ := h.SELinux.Label(layout.K3sBinary); !r.config.Bool("selinux") {
			r.log(signature.Warning, "SELinux is enabled on this host, but k3s has not been started with --selinux - containerd SELinux support is disabled")
		} else if label != memhost.RuntimeLabel {
			r.log(signature.Warning, "SELinux is enabled for k3s but process is not running in context 'container_runtime_t', k3s-selinux policy may need to be applied")
		}
	}
	if err := r.config.CheckLabels(); err != nil {
		return shutdown{err}
	}
	return nil
}

// token returns the configured token, or the zero one.
func (r *run) token() (token.Token, error) {
	text := cmp.Or(r.config.String("token"), r.readText(r.config.String("token-file")))
	if text == "" {
		return token.Token{}, nil
	}
	return token.Parse(text)
}

// link is a way to a server's API port.
type link struct {
	server *server
	path   vnet.Path
}

func (l link) up() bool { return l.server != nil && l.server.serving.Load() == l.server && l.path.Up() }

func (r *run) dial(address netip.AddrPort) (link, error) {
	path, err := r.machine.Net.Route(address)
	var target *Node
	r.world.locked(func() { target = r.world.nodes[path.To] })
	if err == nil && target != nil {
		if s := target.serving.Load(); s != nil {
			return link{s, path}, nil
		}
	}
	return link{}, fmt.Errorf("dial tcp %s: connect: %w", address, cmp.Or(err, errors.New("connection refused")))
}

// dialServer reaches the configured server, and checks its certificate.
func (r *run) dialServer() (link, error) {
	u, err := url.Parse(r.config.String("server"))
	if err != nil {
		return link{}, err
	}
	address, err := netip.ParseAddrPort(u.Host)
	if err != nil {
		return link{}, fmt.Errorf("dial tcp: lookup %s: no such host", u.Hostname())
	}
	l, err := r.dial(address)
	// Behind a load balancer, the address is not one of the server's own.
	if err == nil && l.path.Destination != address.Addr() && !slices.Contains(l.server.config.Split("tls-san"), u.Hostname()) {
		return link{}, fmt.Errorf("tls: failed to verify certificate: x509: certificate is not valid for %s", u.Hostname())
	}
	return l, err
}
