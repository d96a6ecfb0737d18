//go:build linux

package node

import (
	"net"
	"path/filepath"
	"testing"
)

func TestBalancerOutlivesItsConfiguredServer(t *testing.T) {
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { listener.Close() })
		return listener
	}
	first, second := listen(), listen()
	file := filepath.Join(t.TempDir(), "servers.json")
	newBalancer(first.Addr().String(), file).learn([]string{first.Addr().String(), second.Addr().String()})
	first.Close()

	conn := newBalancer(first.Addr().String(), file).dial(t.Context())
	if conn == nil {
		t.Fatal("a restarted agent reached no server")
	}
	defer conn.Close()
	if got := conn.RemoteAddr().String(); got != second.Addr().String() {
		t.Errorf("reached %s, want %s", got, second.Addr())
	}
	if servers := newBalancer("elsewhere:6443", file).servers; len(servers) > 0 {
		t.Errorf("kept %v for another configured server", servers)
	}
}
