package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/test/bufconn"

	"github.com/hkctl/hkctl/agent"
	"github.com/hkctl/hkctl/agent/agenttest"
	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	privateController = "10.0.0.2:7443"
	publicController  = "192.0.2.2:7443"
	privateMAC        = "86:00:00:00:00:03"
	k3sUnit           = layout.K3sServerUnit
	k3sUnitPath       = layout.UnitDir + "/" + k3sUnit
	k3sUnitText       = "[Service]\nType=notify\nExecStart=/usr/local/bin/k3s server\nRestart=always\nRestartSec=5s\n[Install]\nWantedBy=multi-user.target\n"
	k3sConfig         = "token: the-secret\n"
)

// world is one in-memory node and its controller, on a fake clock.
type world struct {
	*testing.T
	*memhost.Machine
	controller *agenttest.Controller
	stateDir   string
	// files, if set before the boot, stands between the agent and the machine's files.
	files host.Files

	mu        sync.Mutex
	listeners map[string]*bufconn.Listener
	stops     map[string]func()
	dials     []string
	downloads int
	releases  func(*http.Request) (*http.Response, error)
}

func inWorld(t *testing.T, test func(*world)) {
	t.Helper()
	stateDir := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			T: t, Machine: memhost.New(), controller: agenttest.New(), stateDir: stateDir,
			listeners: map[string]*bufconn.Listener{}, stops: map[string]func(){}, releases: serveRelease,
		}
		w.InstallImage([]byte("agent v1"), []byte("controller"))
		w.EnableSELinux()
		w.AddInterface(host.Interface{Name: "eth0", Up: true, MTU: 1500, Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.3/32")}})
		w.AddInterface(host.Interface{Name: "enp7s0", MAC: privateMAC, MTU: 1500})
		w.Service(layout.AgentUnit, w.runAgent)
		w.writeJoin(w.controller.Join(privateController, publicController))
		w.serve(privateController, nil)
		defer func() {
			w.Shutdown()
			for _, stop := range w.stops {
				stop()
			}
		}()
		test(w)
	})
}

// runAgent takes its version from its binary, which may also be junk or hang.
func (w *world) runAgent(ctx context.Context, p *memhost.Process) int {
	version, ok := strings.CutPrefix(string(p.Binary), "agent ")
	if !ok {
		return 203
	}
	p.Ready()
	if version == "that hangs" {
		<-ctx.Done()
		return 0
	}
	machine := w.Host()
	if w.files != nil {
		machine.Files = w.files
	}
	err := agent.Run(ctx, agent.Options{
		Host: machine, StateDir: w.stateDir, Dial: w.dial, HTTP: w, Version: version,
		Log: slog.New(slog.NewTextHandler(io.MultiWriter(p, w.Output()), nil)),
	})
	if err != nil && !errors.Is(err, agent.ErrUpdated) {
		return 1
	}
	return 0
}

func (w *world) writeJoin(join layout.Join) {
	data, err := json.Marshal(join)
	w.must(err)
	w.WriteFile(layout.JoinPath, data, 0o600)
}

func (w *world) serve(address string, refusal error) {
	w.stop(address)
	listener := bufconn.Listen(1 << 16)
	w.stops[address] = w.controller.Serve(listener, refusal)
	w.locked(func() { w.listeners[address] = listener })
}

func (w *world) stop(address string) {
	w.locked(func() { delete(w.listeners, address) })
	if stop := w.stops[address]; stop != nil {
		delete(w.stops, address)
		stop()
	}
}

// blackhole makes dials of an address hang.
func (w *world) blackhole(address string) {
	w.stop(address)
	w.locked(func() { w.listeners[address] = bufconn.Listen(1) })
}

func (w *world) dial(ctx context.Context, _, address string) (net.Conn, error) {
	w.mu.Lock()
	listener := w.listeners[address]
	w.dials = append(w.dials, address)
	w.mu.Unlock()
	if listener == nil {
		return nil, syscall.ECONNREFUSED
	}
	return listener.DialContext(ctx)
}

func (w *world) RoundTrip(request *http.Request) (*http.Response, error) {
	w.mu.Lock()
	w.downloads++
	releases := w.releases
	w.mu.Unlock()
	return releases(request)
}

func (w *world) setReleases(releases func(*http.Request) (*http.Response, error)) {
	w.locked(func() { w.releases = releases })
}

func serveRelease(request *http.Request) (*http.Response, error) {
	return respond(http.StatusOK, "k3s "+strings.TrimPrefix(request.URL.Path, "/"))
}

func respond(status int, body string) (*http.Response, error) {
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func k3sBinary(version string) *pb.Binary {
	return &pb.Binary{
		Path: layout.K3sBinary, Url: "http://releases.invalid/" + version, Sha256: agenttest.Sum([]byte("k3s " + version)),
		Links: []string{"/usr/local/bin/kubectl"},
	}
}

// server is the desired state of an ordinary control plane.
func server(d *pb.DesiredState) {
	d.NodeName, d.ExecAllowed = "control-1", true
	d.Network = &pb.Network{
		PrivateAddress: "10.0.0.3", PrivateMac: privateMAC, PrivateRange: "10.0.0.0/16", PrivateGateway: "10.0.0.1",
		PrivateMtu: 1450, PublicAddress: "192.0.2.3", FlannelInterface: true,
	}
	d.Binaries = []*pb.Binary{k3sBinary("v1")}
	d.Files = []*pb.File{{Path: layout.K3sConfig, Content: []byte(k3sConfig), Mode: 0o600}}
	d.Selinux = &pb.SELinux{Directories: []string{layout.K3sDataDir}}
	d.Units = []*pb.Unit{
		{Name: k3sUnit, Content: k3sUnitText, Running: true, RestartKey: "a"},
		{Name: layout.ControllerUnit, Running: true},
	}
}

// converged boots the node as a server, and waits until it has settled.
func (w *world) converged(edits ...func(*pb.DesiredState)) {
	w.Helper()
	w.Boot()
	w.apply(append([]func(*pb.DesiredState){server}, edits...)...)
	time.Sleep(5 * time.Second)
}

func (w *world) apply(edits ...func(*pb.DesiredState)) {
	w.Helper()
	digest := w.controller.Edit(func(d *pb.DesiredState) {
		for _, edit := range edits {
			edit(d)
		}
	})
	w.within(time.Second, "the state is applied", func() bool { return w.health().GetAppliedDigest() == digest })
}

// within fails the test unless something holds before the fake clock has moved by limit.
func (w *world) within(limit time.Duration, what string, holds func() bool) {
	w.Helper()
	for deadline := time.Now().Add(limit); ; time.Sleep(max(limit/200, 10*time.Millisecond)) {
		if synctest.Wait(); holds() {
			return
		}
		if time.Now().After(deadline) {
			w.Fatalf("not within %v: %s\nhealth: %v\nevents: %v", limit, what, w.health(), w.controller.Seen().Events)
		}
	}
}

func (w *world) check(what string, holds bool) {
	w.Helper()
	if !holds {
		w.Errorf("not so: %s\nhealth: %v\nevents: %v", what, w.health(), w.controller.Seen().Events)
	}
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

func (w *world) health() *pb.NodeHealth { return w.controller.Seen().Health }
func (w *world) connected() bool        { return w.controller.Seen().Connected }

func (w *world) content(path string) string {
	data, _ := w.ReadFile(path)
	return string(data)
}

func (w *world) unit(name string) host.Unit {
	unit, err := w.Host().Systemd.Unit(w.Context(), name)
	w.must(err)
	return unit
}

func (w *world) active(name string) bool { return w.unit(name).ActiveState == "active" }

func (w *world) problem(cause pb.Cause) *pb.Problem {
	for _, problem := range w.health().GetProblems() {
		if problem.GetCause() == cause {
			return problem
		}
	}
	return nil
}

func (w *world) event(fragment string) *pb.Event {
	for _, event := range w.controller.Seen().Events {
		if strings.Contains(event.GetMessage(), fragment) {
			return event
		}
	}
	return nil
}

func (w *world) quiet() {
	w.Helper()
	w.check("no event, repair or problem", len(w.controller.Seen().Events)+len(w.health().GetRepairs())+len(w.health().GetProblems()) == 0)
}

// ran counts the commands that start with these words.
func (w *world) ran(words ...string) (count int) {
	for _, argv := range w.History() {
		if len(argv) >= len(words) && slices.Equal(argv[:len(words)], words) {
			count++
		}
	}
	return count
}

func (w *world) reboot() {
	w.Helper()
	w.Shutdown()
	w.Boot()
	w.within(5*time.Second, "the node is back", func() bool { return w.health().GetBootId() == w.Host().OS.BootID() })
	time.Sleep(5 * time.Second)
}

func (w *world) restartAgent() {
	w.must(w.Host().Systemd.Restart(w.Context(), layout.AgentUnit))
	time.Sleep(5 * time.Second)
}
