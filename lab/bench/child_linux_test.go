package bench

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"testing/fstest"
	"time"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/controller/daemon"
)

const (
	// childVariable makes this program a controller, and holds its childSettings.
	childVariable = "HKCTL_BENCH_CONTROLLER"
	// profilesVariable names a folder for the controllers' profiles.
	profilesVariable = "HKCTL_BENCH_PROFILES"
)

type childSettings struct {
	StateDir, Version string
	// Bridge is the parent's socket, and Port the one that takes the connections to the controller's port.
	Bridge, Port string
	// Bare makes the process the sender of a bare broadcast, and no controller.
	Bare bool
}

// runChild is hk-controller, with its writes synced as on a server, and all else led to its sim machine.
func runChild(text string) error {
	var c childSettings
	if err := json.Unmarshal([]byte(text), &c); err != nil {
		return err
	}
	if c.Bare {
		return c.serveBroadcasts()
	}
	debug.SetGCPercent(controller.GCPercent)
	if dir := os.Getenv(profilesVariable); dir != "" {
		go profile(filepath.Join(dir, strconv.Itoa(os.Getpid())))
	}
	transport := &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, _, err := c.open(ctx, request{Op: opHTTP, Subject: address})
		return conn, err
	}}
	options := daemon.Options(slog.New(slog.NewJSONHandler(os.Stdout, nil)))
	options.Root, options.StateDir, options.Records, options.Version = c, c.StateDir, controller.RecordsIn(c.StateDir), c.Version
	options.Listen, options.Dial, options.Transport, options.Kube = c.listen, c.dial, transport, remoteConnector{c, options.Kube}
	return controller.Run(context.Background(), options)
}

// profile writes CPU and heap profiles in slices, since the process ends by being killed.
func profile(prefix string) {
	for slice := 100; ; slice++ {
		name := prefix + "-" + strconv.Itoa(slice)
		cpu, cpuErr := os.Create(name + ".cpu")
		heap, heapErr := os.Create(name + ".heap")
		err := errors.Join(cpuErr, heapErr, pprof.StartCPUProfile(cpu))
		time.Sleep(2 * time.Second)
		pprof.StopCPUProfile()
		if err := errors.Join(err, pprof.WriteHeapProfile(heap), cpu.Close(), heap.Close()); err != nil {
			slog.Error("no more profiles", "err", err)
			return
		}
	}
}

// open makes a request, and returns its answer and the connection, on which more may follow.
func (c childSettings) open(ctx context.Context, out request) (net.Conn, json.RawMessage, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", c.Bridge)
	if err != nil {
		return nil, nil, err
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var in reply
	if err = send(conn, out); err == nil {
		in, err = receive[reply](conn)
	}
	if err = errors.Join(err, in.err()); err != nil {
		conn.Close()
		return nil, nil, err
	}
	return conn, in.Value, nil
}

func ask[Value any](ctx context.Context, c childSettings, out request) (value Value, err error) {
	conn, text, err := c.open(ctx, out)
	if err != nil {
		return value, err
	}
	defer conn.Close()
	return value, json.Unmarshal(text, &value)
}

func (c childSettings) Open(name string) (fs.File, error) {
	data, err := ask[[]byte](context.Background(), c, request{Op: opRead, Subject: name})
	if err != nil {
		return nil, err
	}
	return fstest.MapFS{name: {Data: data}}.Open(name)
}

func (c childSettings) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, _, err := c.open(ctx, request{Op: opDial, Subject: address})
	return conn, err
}

func (c childSettings) listen(ctx context.Context, address string) (net.Listener, error) {
	listener, err := net.Listen("unix", c.Port)
	if err == nil {
		_, err = ask[struct{}](ctx, c, request{Op: opListen, Subject: address})
	}
	return port{listener}, err
}

// port gives each connection the address that it has on the sim network.
type port struct{ net.Listener }

func (p port) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	source, err := receive[netip.AddrPort](conn)
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return sourced{conn, net.TCPAddrFromAddrPort(source)}, nil
}

type sourced struct {
	net.Conn
	source net.Addr
}

func (s sourced) RemoteAddr() net.Addr { return s.source }
