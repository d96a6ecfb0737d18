// Package remote runs a sim machine's controller in a process of its own, and leads it to that machine.
package remote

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
)

const (
	// Variable holds the process's Settings, in JSON.
	Variable = "HKCTL_BENCH_CONTROLLER"
	// profilesVariable names a folder for the controllers' profiles.
	profilesVariable = "HKCTL_BENCH_PROFILES"
)

// Settings tell the process where its machine is.
type Settings struct {
	StateDir, Version string
	// Bridge is the parent's socket, and Port the one that takes the connections to the controller's port.
	Bridge, Port string
}

// Given returns the settings that this process was started with.
func Given() (c Settings, err error) {
	err = json.Unmarshal([]byte(os.Getenv(Variable)), &c)
	return c, err
}

// Run is a controller with these options, but for its machine. Its writes are synced as on a server.
func Run(options controller.Options) error {
	c, err := Given()
	if err != nil {
		return err
	}
	debug.SetGCPercent(controller.GCPercent)
	if dir := os.Getenv(profilesVariable); dir != "" {
		go profile(filepath.Join(dir, strconv.Itoa(os.Getpid())))
	}
	transport := &http.Transport{DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, _, err := c.open(ctx, request{Op: opHTTP, Subject: address})
		return conn, err
	}}
	options.Root, options.StateDir, options.Records, options.Version = c, c.StateDir, controller.RecordsIn(c.StateDir), c.Version
	options.Listen, options.Dial, options.Transport, options.Kube = c.Listen, c.dial, transport, remoteConnector{c, options.Kube}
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
func (c Settings) open(ctx context.Context, out request) (net.Conn, json.RawMessage, error) {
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

func ask[Value any](ctx context.Context, c Settings, out request) (value Value, err error) {
	conn, text, err := c.open(ctx, out)
	if err != nil {
		return value, err
	}
	defer conn.Close()
	return value, json.Unmarshal(text, &value)
}

// Open reads a file of the machine's.
func (c Settings) Open(name string) (fs.File, error) {
	data, err := ask[[]byte](context.Background(), c, request{Op: opRead, Subject: name})
	if err != nil {
		return nil, err
	}
	return fstest.MapFS{name: {Data: data}}.Open(name)
}

func (c Settings) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, _, err := c.open(ctx, request{Op: opDial, Subject: address})
	return conn, err
}

// Listen opens a port of the machine's.
func (c Settings) Listen(ctx context.Context, address string) (net.Listener, error) {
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
