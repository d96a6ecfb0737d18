package remote

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/controller/kube"
)

// bridge serves a sim machine's network, files and Kubernetes to a controller's process.
type bridge struct {
	controller.Options
	settings Settings
	cluster  atomic.Pointer[kube.Cluster]
	nodes    *httptest.Server
	work     sync.WaitGroup
}

// StartBridge serves the machine that the options describe to the process with these settings.
func StartBridge(ctx context.Context, options controller.Options, settings Settings) (stop func(), err error) {
	listener, err := net.Listen("unix", settings.Bridge)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	b := &bridge{Options: options, settings: settings}
	b.nodes = httptest.NewUnstartedServer(http.HandlerFunc(b.serveNodes))
	b.nodes.Config.BaseContext = func(net.Listener) context.Context { return ctx }
	b.nodes.Start()
	b.accept(ctx, listener, b.answer)
	return func() {
		cancel()
		b.nodes.Close()
		b.work.Wait()
	}, nil
}

// accept serves each connection until the context ends.
func (b *bridge) accept(ctx context.Context, listener net.Listener, serve func(context.Context, net.Conn)) {
	b.work.Go(func() {
		<-ctx.Done()
		listener.Close()
	})
	b.work.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			b.work.Go(func() {
				defer conn.Close()
				defer context.AfterFunc(ctx, func() { conn.Close() })()
				serve(ctx, conn)
			})
		}
	})
}

// answer ignores a failed send: the process has stopped waiting, or is dead.
func (b *bridge) answer(ctx context.Context, conn net.Conn) {
	in, err := receive[request](conn)
	if err != nil {
		return
	}
	switch in.Op {
	case opListen:
		listener, err := b.Listen(ctx, in.Subject)
		if err == nil {
			b.accept(ctx, listener, b.passIn)
		}
		_ = send(conn, replyOf(nil, err))
	case opDial:
		far, err := b.Dial(ctx, in.Subject)
		if _ = send(conn, replyOf(nil, err)); err == nil {
			b.join(conn, far)
		}
	case opHTTP:
		_ = send(conn, replyOf(nil, nil))
		b.roundTrip(ctx, conn, in.Subject)
	case opRead:
		_ = send(conn, replyOf(fs.ReadFile(b.Root, in.Subject)))
	case opConnect:
		cluster, err := b.Kube.Connect(ctx, []byte(in.Subject))
		b.cluster.Store(&cluster)
		_ = send(conn, replyOf(b.nodes.URL, err))
	case opKube:
		_ = send(conn, replyOf(b.callKube(ctx, in)))
	}
}

// passIn hands the process a connection to the machine's port, with the address that it came from.
func (b *bridge) passIn(_ context.Context, conn net.Conn) {
	if inner, err := net.Dial("unix", b.settings.Port); err == nil {
		_ = send(inner, conn.RemoteAddr().String()) // If it fails, so does the copying.
		b.join(conn, inner)
	}
}

func (b *bridge) join(near, far net.Conn) {
	const bufferBytes = 8 << 10
	pump := func(to, from net.Conn) {
		// The wrappers hide ReadFrom and WriteTo, which would take larger buffers of their own.
		_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, bufferBytes))
		near.Close()
		far.Close()
	}
	b.work.Go(func() { pump(near, far) })
	pump(far, near)
}

func (b *bridge) roundTrip(ctx context.Context, conn net.Conn, host string) {
	for reader := bufio.NewReader(conn); ; {
		in, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		in.URL.Scheme, in.URL.Host, in.RequestURI = "http", host, ""
		out, err := b.Transport.RoundTrip(in.WithContext(ctx))
		if err != nil {
			return
		}
		err = out.Write(conn)
		if out.Body.Close(); err != nil || out.Close {
			return
		}
	}
}

func (b *bridge) callKube(ctx context.Context, in request) (any, error) {
	method := reflect.ValueOf(*b.cluster.Load()).MethodByName(in.Subject)
	args := []reflect.Value{reflect.ValueOf(ctx)}
	for _, text := range in.Args {
		arg := reflect.New(method.Type().In(len(args)))
		if err := json.Unmarshal(text, arg.Interface()); err != nil {
			return nil, err
		}
		args = append(args, arg.Elem())
	}
	out := method.Call(args)
	err, _ := out[len(out)-1].Interface().(error)
	return out[0].Interface(), err
}
