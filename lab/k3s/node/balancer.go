//go:build linux

package node

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
)

// balancer is an agent's local proxy to the servers. It remembers them on
// disk, so that the agent outlives the server named in its configuration.
type balancer struct {
	configured, file string

	mu      sync.Mutex
	servers []string
	current string // The last server that answered.
}

type balancerFile struct {
	ServerURL       string
	ServerAddresses []string
}

func newBalancer(configured, file string) *balancer {
	b := &balancer{configured: configured, file: file, current: configured}
	var saved balancerFile
	// k3s forgets what it learned when the configured server changes.
	if data, err := os.ReadFile(file); err == nil && json.Unmarshal(data, &saved) == nil && saved.ServerURL == "https://"+configured {
		b.servers = saved.ServerAddresses
	}
	return b
}

func (b *balancer) learn(servers []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(servers) == 0 || slices.Equal(servers, b.servers) {
		return
	}
	b.servers = servers
	if !slices.Contains(servers, b.current) {
		b.current = servers[0]
	}
	proc.Infof("Updated load balancer k3s-agent-load-balancer server addresses -> %v [default: %s]", servers, b.configured)
	data, err := json.Marshal(balancerFile{"https://" + b.configured, servers})
	if err == nil {
		err = pki.WriteFile(b.file, data)
	}
	proc.Warn("Failed to save the load balancer's servers", err)
}

func (b *balancer) serve(ctx context.Context, listener net.Listener) error {
	context.AfterFunc(ctx, func() { listener.Close() })
	for {
		client, err := listener.Accept()
		if err != nil {
			return err
		}
		go b.forward(ctx, client)
	}
}

func (b *balancer) forward(ctx context.Context, client net.Conn) {
	defer client.Close()
	server := b.dial(ctx)
	if server == nil {
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	// However either direction ends, closing is the only answer.
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
}

func (b *balancer) dial(ctx context.Context) net.Conn {
	b.mu.Lock()
	candidates := slices.Concat([]string{b.current}, b.servers, []string{b.configured})
	b.mu.Unlock()
	// Probes end a connection to a machine that lost power within seconds.
	dialer := net.Dialer{Timeout: 2 * time.Second, KeepAliveConfig: net.KeepAliveConfig{
		Enable: true, Idle: 3 * time.Second, Interval: 2 * time.Second, Count: 3,
	}}
	for i, address := range candidates {
		if slices.Index(candidates, address) < i {
			continue
		}
		if conn, err := dialer.DialContext(ctx, "tcp", address); err == nil {
			b.mu.Lock()
			b.current = address
			b.mu.Unlock()
			return conn
		}
	}
	return nil
}
