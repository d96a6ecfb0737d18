package k3smodel

import (
	"context"
	"errors"
	"net/netip"
	"strings"

	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/token"
	"github.com/hkctl/hkctl/proto/layout"
)

// knownServers is where an agent remembers every server, for when the configured one is gone.
const knownServers = layout.K3sDataDir + "/agent/etc/k3s-agent-load-balancer.json"

func (r *run) agent(ctx context.Context) error {
	own, err := r.token()
	switch {
	case err != nil:
		return err
	case own.Password == "":
		return errors.New("--token is required")
	case r.config.String("server") == "":
		return errors.New("--server is required")
	}
	var l link
	err = r.await(ctx, func() (complaint string, _ error) {
		l, complaint = r.enrol(own)
		return complaint, nil
	})
	if err == nil {
		err = r.checkMachine()
	}
	if err == nil {
		err = r.pause(ctx)
	}
	if err != nil {
		return err
	}
	k, err := r.newKubelet(l.server)
	if err != nil {
		return err
	}
	// It keeps the certificate that it got at its start, which is from the same CA as that server's own.
	certificate := l.server.own.Admin
	ca, registered := l.server.member.cluster.credentials.CA, false
	return r.runKubelet(ctx, k, func() (*cluster, error) {
		if !l.up() || !r.world.hasQuorum(l.server.member) {
			var err error
			if l, err = r.anyServer(); err != nil {
				r.repeat(signature.Error, "Failed to connect to proxy: "+err.Error())
				return nil, nil //nolint:nilerr // An agent retries for ever.
			}
		}
		c := l.server.member.cluster
		if string(c.credentials.CA) != string(ca) {
			r.repeat(signature.Error, "Failed to connect to proxy: tls: failed to verify certificate: x509: certificate signed by unknown authority")
			l = link{}
			return nil, nil
		}
		if !l.server.accepts(certificate) {
			r.repeat(signature.Error, "Error updating node status, will retry: Unauthorized")
			return nil, nil
		}
		if !registered {
			c.kube.Register(k.Kubelet)
			registered = true
		}
		r.rememberServers(c)
		return c, nil
	})
}

// enrol asks a server for the agent's configuration, or says why it is refused.
func (r *run) enrol(own token.Token) (link, string) {
	l, err := r.anyServer()
	if err != nil {
		return l, "Failed to validate connection to cluster at " + r.config.String("server") + ": " + signature.NoCACerts(err.Error())
	}
	s := l.server
	switch err := own.CheckCA(s.member.cluster.credentials.CA); {
	case err != nil:
		return l, "Failed to validate connection to cluster: " + err.Error()
	case own.Bootstrap || own.Password != s.agentPassword && own.Password != s.password:
		return l, signature.WaitingForConfig(signature.NotAuthorized)
	case !s.member.cluster.kube.CheckPassword(r.name, r.nodePassword()):
		return l, signature.WaitingForConfig(signature.PasswordRejected)
	}
	return l, ""
}

// anyServer reaches a server with quorum: the configured one, or else one that it remembers.
func (r *run) anyServer() (link, error) {
	usable := func(l link, err error) (link, error) {
		if err == nil && !r.world.hasQuorum(l.server.member) {
			return link{}, errors.New("503 Service Unavailable")
		}
		return l, err
	}
	l, firstErr := usable(r.dialServer())
	if firstErr == nil {
		return l, nil
	}
	// What it remembers holds only for the server that was configured then.
	known, same := strings.CutPrefix(r.readText(knownServers), r.config.String("server")+"\n")
	if !same {
		return link{}, firstErr
	}
	for _, text := range strings.Fields(known) {
		if ip, err := netip.ParseAddr(text); err == nil {
			if l, err := usable(r.dial(netip.AddrPortFrom(ip, layout.APIPort))); err == nil {
				return l, nil
			}
		}
	}
	return link{}, firstErr
}

func (r *run) rememberServers(c *cluster) {
	text := []byte(r.config.String("server") + "\n")
	r.world.locked(func() {
		for _, m := range c.members {
			text = append(m.address.AppendTo(text), '\n')
		}
	})
	if known, _ := r.machine.Host.ReadFile(knownServers); string(known) != string(text) {
		r.machine.Host.WriteFile(knownServers, text, 0o644)
	}
}
