package bench

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/lab/bench/remote"
	"github.com/hkctl/hkctl/lab/sim/vnet"
	"github.com/hkctl/hkctl/proto/layout"
)

// The floor of a change: one process sends a file's content down a gRPC stream to each receiver, which
// writes it. The way between them is that between a controller and its agents. There is no TLS, no
// state and no report, and nothing else runs meanwhile.

const bareService = "bench.Broadcast"

// serveBroadcasts sends what comes on a Publish stream down every Watch stream. It is this test program, started again.
func serveBroadcasts() error {
	settings, err := remote.Given()
	if err != nil {
		return err
	}
	var mu sync.Mutex
	var watchers []grpc.ServerStream
	watch := func(_ any, stream grpc.ServerStream) error {
		mu.Lock()
		watchers = append(watchers, stream)
		err := stream.SendHeader(nil)
		mu.Unlock()
		<-stream.Context().Done()
		return err
	}
	publish := func(_ any, stream grpc.ServerStream) (err error) {
		for err == nil {
			var content wrapperspb.StringValue
			if err := stream.RecvMsg(&content); err != nil {
				return err
			}
			mu.Lock()
			for _, watcher := range watchers {
				err = errors.Join(err, watcher.SendMsg(&content))
			}
			mu.Unlock()
		}
		return err
	}
	server := grpc.NewServer()
	server.RegisterService(&grpc.ServiceDesc{ServiceName: bareService, Streams: []grpc.StreamDesc{
		{StreamName: "Watch", Handler: watch, ServerStreams: true, ClientStreams: true},
		{StreamName: "Publish", Handler: publish, ServerStreams: true, ClientStreams: true},
	}}, nil)
	listener, err := settings.Listen(context.Background(), "")
	if err != nil {
		return err
	}
	return server.Serve(listener)
}

// startSender returns a way to open a stream to it, each on a connection of its own.
func startSender(t testing.TB) (open func(method string) grpc.ClientStream, stop func()) {
	network, err := vnet.New(vnet.Options{PublicRange: netip.MustParsePrefix("127.100.0.0/16")})
	must(t, err)
	listener, err := network.Services.Listen(layout.ControllerPort)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		defer cancel()
		err := (&controllers{failed: t.Error, program: "/proc/self/exe"}).run(ctx, controller.Options{
			Logger: slog.New(slog.DiscardHandler), Listen: func(context.Context, string) (net.Listener, error) { return listener, nil },
		})
		if err != nil {
			t.Error(err)
		}
	})
	open = func(method string) grpc.ClientStream {
		conn, err := grpc.NewClient("passthrough:///"+listener.Addr().String(),
			grpc.WithContextDialer(network.Operator.Dial), grpc.WithTransportCredentials(insecure.NewCredentials()))
		must(t, err)
		context.AfterFunc(ctx, func() { conn.Close() })
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, "/"+bareService+"/"+method, grpc.WaitForReady(true))
		must(t, err)
		return stream
	}
	return open, func() {
		cancel()
		running.Wait()
		network.Close()
	}
}

// timeBroadcasts returns how long each of some broadcasts took to be written by each receiver, soonest first.
func timeBroadcasts(t testing.TB, receivers, broadcasts int) (all [][]time.Duration) {
	// The agents' databases are in memory too.
	dir, err := os.MkdirTemp("/dev/shm", "hk-bench-")
	if err != nil {
		dir = t.TempDir()
	}
	defer os.RemoveAll(dir)
	var receiving sync.WaitGroup
	defer receiving.Wait()
	open, stop := startSender(t)
	defer stop()

	type result struct {
		at  time.Time
		err error
	}
	written := make(chan result, receivers*broadcasts)
	for i := range receivers {
		stream, own := open("Watch"), filepath.Join(dir, strconv.Itoa(i))
		_, err := stream.Header()
		must(t, errors.Join(err, os.Mkdir(own, 0o700)))
		receiving.Go(func() {
			for n := range broadcasts {
				var content wrapperspb.StringValue
				err := stream.RecvMsg(&content)
				if err == nil {
					err = os.WriteFile(filepath.Join(own, strconv.Itoa(n)), []byte(content.GetValue()), 0o600)
				}
				written <- result{time.Now(), err}
			}
		})
	}
	publisher := open("Publish")
	for range broadcasts {
		runtime.GC()
		began := time.Now()
		must(t, publisher.SendMsg(wrapperspb.String(changedText)))
		var reached []time.Duration
		for range receivers {
			r := <-written
			must(t, r.err)
			reached = append(reached, r.at.Sub(began))
		}
		slices.Sort(reached)
		all = append(all, reached)
	}
	return all
}

// TestBareBroadcast keeps the floor working between the benchmark's runs.
func TestBareBroadcast(t *testing.T) {
	if all := timeBroadcasts(t, 3, 2); len(all) != 2 || len(all[1]) != 3 || all[1][0] <= 0 {
		t.Errorf("two broadcasts reached three receivers after %v", all)
	}
}
