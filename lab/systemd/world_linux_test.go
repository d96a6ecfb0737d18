package systemd

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/machine"
)

// world is a lab whose snapshot has shell scripts for the agent and the controller.
type world struct {
	*testing.T
	*Backend
}

func newWorld(t *testing.T) world {
	t.Helper()
	if testing.Short() {
		t.Skip("systemd machines are left out of short runs")
	}
	if err := Available(); err != nil {
		t.Skip("cannot run systemd machines:", err)
	}
	libexec := t.TempDir()
	programs := filepath.Join(libexec, "linux-"+runtime.GOARCH)
	must(t, os.Mkdir(programs, 0o755))
	for _, name := range []string{"hk-agent", "hk-controller"} {
		must(t, os.WriteFile(filepath.Join(programs, name), []byte("#!/bin/sh\nsystemd-notify --ready\nexec sleep infinity\n"), 0o755))
	}
	b, err := New(t.Context(), Options{Libexec: libexec, Progress: t.Output()})
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	return world{t, b}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is a stock machine at 198.18.1.ID, and at 10.0.0.ID on each of the networks.
func server(id int64, networks ...int64) machine.Server {
	s := machine.Server{
		ID: id, Name: fmt.Sprint("server-", id), Image: machine.Image{OS: "debian-12"},
		PublicIPv4: netip.AddrFrom4([4]byte{198, 18, 1, byte(id)}), PublicMAC: fmt.Sprintf("96:00:00:00:00:%02x", id),
	}
	for _, network := range networks {
		s.Private = append(s.Private, machine.Interface{
			NetworkID: network, IP: netip.AddrFrom4([4]byte{10, 0, 0, byte(id)}), MAC: fmt.Sprintf("86:00:00:00:%02x:%02x", network, id)})
	}
	return s
}

func (w world) boot(servers ...machine.Server) {
	w.Helper()
	for _, s := range servers {
		must(w.T, w.Create(w.Context(), s))
		must(w.T, w.Power(w.Context(), s.ID, machine.PowerOn))
	}
}

func (w world) try(id int64, script string) (string, error) {
	ctx, cancel := context.WithTimeout(w.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	status, err := w.Exec(ctx, id, machine.Command{Args: []string{"sh", "-ec", script}, Stdout: &out, Stderr: &out})
	if err == nil && status != 0 {
		err = fmt.Errorf("%s: exit status %d: %s", script, status, &out)
	}
	return strings.TrimSpace(out.String()), err
}

func (w world) run(id int64, script string) string {
	w.Helper()
	out, err := w.try(id, script)
	must(w.T, err)
	return out
}

func (w world) expect(id int64, script, want string) {
	w.Helper()
	if got := w.run(id, script); got != want {
		w.Errorf("on machine %d, %s\ngot  %q\nwant %q", id, script, got, want)
	}
}

func (w world) refuse(id int64, script string) {
	w.Helper()
	if out, err := w.try(id, script); err == nil {
		w.Errorf("on machine %d, %s succeeded: %s", id, script, out)
	}
}

func (w world) await(id int64, script, want string) {
	w.Helper()
	eventually(w.T, func() error {
		got, err := w.try(id, script)
		if err == nil && got != want {
			return fmt.Errorf("on machine %d, %s: got %q, want %q", id, script, got, want)
		}
		return err
	})
}

func (w world) inject(id int64, name string, args ...string) error {
	for _, f := range w.Faults() {
		if f.Name == name {
			return f.Inject(w.Context(), id, args)
		}
	}
	w.Fatalf("there is no fault %s", name)
	return nil
}

func eventually(t *testing.T, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}
