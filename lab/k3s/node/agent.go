//go:build linux

package node

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
	"github.com/hkctl/hkctl/lab/k3s/token"
)

// RunAgent is k3s agent. Like it, it never gives up on a server that is
// unreachable or refuses it.
func (n *Node) RunAgent(ctx context.Context) error {
	identity, err := pki.Read(filepath.Join(n.dir, "client-kubelet"))
	joinToken := n.config.String("token")
	if joinToken == "" {
		if err != nil {
			return errors.New("--token is required")
		}
		joinToken = "none" // The certificate is enough.
	}
	server, err := url.Parse(n.config.String("server"))
	if err != nil {
		return err
	}
	local := "127.0.0.1:" + n.config.String("lb-server-port")
	listener, err := net.Listen("tcp", local)
	if err != nil {
		return err
	}
	proc.Infof("Starting k3s agent %s", n.release.K3s)
	lb := newBalancer(net.JoinHostPort(server.Hostname(), cmp.Or(server.Port(), "443")), filepath.Join(n.dir, "etc/k3s-agent-load-balancer.json"))
	n.group.Go(func() error { return lb.serve(ctx, listener) })

	connect := func() (*supervisor.Client, error) {
		return supervisor.Connect(ctx, "https://"+local, joinToken, token.NodeUser, identity)
	}
	client, err := connect()
	for ; err != nil; client, err = connect() {
		proc.Log(signature.Error, "Failed to validate connection to cluster at "+server.String()+": "+err.Error())
		if !broadcast.Sleep(ctx, 2*time.Second) {
			return context.Cause(ctx)
		}
	}
	grant, err := n.register(ctx, client)
	if err != nil {
		return err
	}
	if err := n.StartRuntime(ctx); err != nil {
		return err
	}
	identity = grant.Kubelet
	n.group.Go(func() error {
		for ok := true; ok; ok = broadcast.Sleep(ctx, 5*time.Second) {
			if client, err := connect(); err == nil {
				if servers, err := supervisor.APIServers.Call(ctx, client, supervisor.None{}); err == nil {
					lb.learn(servers)
				}
			}
		}
		return nil
	})
	if err := n.Run(ctx, grant, "https://"+local); err != nil {
		return err
	}
	return Notify(signature.AgentUp)
}

func (n *Node) register(ctx context.Context, client *supervisor.Client) (supervisor.Grant, error) {
	for {
		grant, err := supervisor.Register.Call(ctx, client, n.Request())
		if err == nil {
			return grant, nil
		}
		cause, pause := "failed to retrieve configuration from server: "+err.Error(), 5*time.Second
		if supervisor.Refused(err, http.StatusForbidden) {
			cause = n.dir + "/serving-kubelet.crt: " + signature.PasswordRejected
		} else if !supervisor.Refused(err, http.StatusUnauthorized) {
			pause = time.Second // The server is starting.
		}
		proc.Log(signature.Info, signature.WaitingForConfig(cause))
		if !broadcast.Sleep(ctx, pause) {
			return grant, context.Cause(ctx)
		}
	}
}

// Notify logs that k3s is up, and tells systemd.
func Notify(message string) error {
	proc.Log(signature.Info, message)
	_, err := daemon.SdNotify(false, daemon.SdNotifyReady)
	return err
}
