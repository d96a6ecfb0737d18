package apipath_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/hkctl/hkctl/controller/internal/adapter/apipath"
	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/relay"
)

type lender struct {
	hkctlv1.UnimplementedNodeServiceServer
	paths *apipath.Paths
}

func (l lender) Relay(stream hkctlv1.NodeService_RelayServer) error {
	return l.paths.Carry(apipath.Lent, stream)
}

// wiretap keeps all that a relay sends on.
type wiretap struct {
	net.Conn
	mu   sync.Mutex
	sent []byte
}

func (w *wiretap) Write(data []byte) (int, error) {
	w.mu.Lock()
	w.sent = append(w.sent, data...)
	w.mu.Unlock()
	return w.Conn.Write(data)
}

func TestRelayCarriesTLSAndNeverSeesTheToken(t *testing.T) {
	const token = "Bearer the-hetzner-token"
	long := strings.Repeat("server ", 100_000)
	api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Authorization")+long)
	}))
	defer api.Close()
	over := func(dial apipath.Dialer) http.RoundTripper {
		transport := api.Client().Transport.(*http.Transport).Clone()
		transport.DisableKeepAlives = true
		transport.DialContext = func(ctx context.Context, _, address string) (net.Conn, error) { return dial(ctx, address) }
		return transport
	}
	noRoute := func(context.Context, string) (net.Conn, error) { return nil, errors.New("no route") }
	paths := apipath.New(ct.New(t, 1, 0).Start(nil), apipath.Options{Transport: over(noRoute), Dial: noRoute, TransportOver: over})

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	hkctlv1.RegisterNodeServiceServer(server, lender{paths: paths})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	tap := new(wiretap)
	go func() {
		_ = relay.Serve(t.Context(), hkctlv1.NewNodeServiceClient(conn), func(ctx context.Context, network, address string) (_ net.Conn, err error) {
			tap.Conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return tap, err
		})
	}()

	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, api.URL, nil)
	request.Header.Set("Authorization", token)
	// The first try finds that the machine's own way fails, and the relay may take a moment to arrive.
	for range 100 {
		reply, err := paths.RoundTrip(request)
		if err != nil {
			continue
		}
		body, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		tap.mu.Lock()
		defer tap.mu.Unlock()
		if err != nil || string(body) != token+long || len(tap.sent) == 0 || bytes.Contains(tap.sent, []byte(token)) {
			t.Errorf("got %d bytes and %v, and the relay saw %q", len(body), err, tap.sent)
		}
		return
	}
	t.Error("no request got through")
}
