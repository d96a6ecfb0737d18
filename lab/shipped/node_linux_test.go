package shipped

import (
	"context"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/agenttest"
	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/systemd"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	serverID   = 3
	privateMAC = "86:00:00:00:01:03"
)

// node is one systemd machine that runs the agent, and its controller.
type node struct {
	*testing.T
	lab        *systemd.Backend
	controller *agenttest.Controller
}

func buildAgent(t *testing.T, dir, version string) []byte {
	t.Helper()
	program := filepath.Join(dir, "hk-agent")
	build := exec.CommandContext(t.Context(), "go", "build", "-tags=grpcnotrace", "-o", program,
		"-ldflags", "-s -w -X github.com/hkctl/hkctl/proto/version.build="+version, "github.com/hkctl/hkctl/agent/cmd/hk-agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the agent: %v\n%s", err, output)
	}
	content, err := os.ReadFile(program)
	must(t, err)
	return content
}

func bootNode(t *testing.T) node {
	t.Helper()
	if testing.Short() {
		t.Skip("systemd machines are left out of short runs")
	}
	if err := systemd.Available(); err != nil {
		t.Skip("cannot run systemd machines:", err)
	}
	libexec := t.TempDir()
	programs := filepath.Join(libexec, "linux-"+runtime.GOARCH)
	if size := len(buildAgent(t, programs, "v1.0.0")); size > 16_000_000 {
		t.Errorf("the agent takes %d bytes on disk, which is over 16 MB", size)
	}
	must(t, os.WriteFile(filepath.Join(programs, "hk-controller"), []byte("#!/bin/sh\nexec sleep infinity\n"), 0o755))
	lab, err := systemd.New(t.Context(), systemd.Options{Libexec: libexec, Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, lab.Close()) })
	listener, err := lab.Listen()
	must(t, err)
	n := node{t, lab, agenttest.New()}
	t.Cleanup(n.controller.Serve(listener, nil))

	userData, err := cloudinit.UserData{Join: n.controller.Join(listener.Addr().String())}.Render()
	must(t, err)
	must(t, lab.SetNetwork(t.Context(), machine.Network{ID: 1, Range: netip.MustParsePrefix("10.0.0.0/16")}))
	must(t, lab.Create(t.Context(), machine.Server{
		ID: serverID, Name: "node", Image: machine.Image{OS: "microos", Baked: true}, UserData: userData,
		PublicIPv4: netip.MustParseAddr("198.18.1.3"), PublicMAC: "96:00:00:00:00:03",
		Private: []machine.Interface{{NetworkID: 1, IP: netip.MustParseAddr("10.0.0.3"), MAC: privateMAC}},
	}))
	n.fault("no-lease")
	must(t, lab.Power(t.Context(), serverID, machine.PowerOn))
	return n
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (n node) step(name string, test func(node)) {
	if !n.Run(name, func(t *testing.T) { test(node{t, n.lab, n.controller}) }) {
		n.FailNow()
	}
}

func (n node) try(script string) (string, bool) {
	ctx, cancel := context.WithTimeout(n.Context(), time.Minute)
	defer cancel()
	var output strings.Builder
	status, err := n.lab.Exec(ctx, serverID, machine.Command{Args: []string{"sh", "-ec", script}, Stdout: &output, Stderr: &output})
	return strings.TrimSpace(output.String()), err == nil && status == 0
}

func (n node) run(script string) string {
	n.Helper()
	output, ok := n.try(script)
	if !ok {
		n.Fatalf("%s: %s", script, output)
	}
	return output
}

func (n node) fault(name string) {
	n.Helper()
	for _, fault := range n.lab.Faults() {
		if fault.Name == name {
			must(n.T, fault.Inject(n.Context(), serverID, nil))
			return
		}
	}
	n.Fatalf("there is no fault %s", name)
}

func (n node) await(what string, holds func() bool) {
	n.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			log, _ := n.try("journalctl --merge --no-pager -n 60")
			n.Fatalf("never so: %s\nhealth: %v\nevents: %v\n%s", what, n.health(), n.controller.Seen().Events, log)
		}
	}
}

func (n node) health() *pb.NodeHealth { return n.controller.Seen().Health }

func (n node) apply(edit func(*pb.DesiredState)) {
	n.Helper()
	digest := n.controller.Edit(edit)
	n.await("the state is applied", func() bool { return n.health().GetAppliedDigest() == digest })
}

func (n node) awaitK3s() {
	n.Helper()
	n.await("k3s is active", func() bool {
		k3s := n.health().GetUnits()[0]
		return k3s.GetActiveState() == "active" && k3s.GetRestartKey() != ""
	})
}

// awaitEvent waits for an event that comes after doing something.
func (n node) awaitEvent(fragment string, after func()) {
	n.Helper()
	before := len(n.controller.Seen().Events)
	after()
	n.await("an event says "+fragment, func() bool {
		for _, event := range n.controller.Seen().Events[before:] {
			if strings.Contains(event.GetMessage(), fragment) {
				return true
			}
		}
		return false
	})
}

func (n node) call(call *pb.WatchCallsResponse) *agenttest.Answer {
	n.Helper()
	answer, err := n.controller.Call(n.Context(), call)
	must(n.T, err)
	return answer
}
