//go:build linux

package k3s_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/systemd"
)

const unit = `[Service]
Type=notify
KillMode=process
Delegate=yes
TimeoutStartSec=0
Restart=always
RestartSec=2s
ExecStart=/usr/local/bin/k3s %s
`

// world is a lab whose machines get k3s from the test, with no hkctl.
type world struct {
	*testing.T
	backend *systemd.Backend
}

// host is the machine at 10.0.0.ID, named node-ID.
type host struct {
	world
	id int64
}

func newWorld(t *testing.T) world {
	t.Helper()
	if testing.Short() {
		t.Skip("systemd machines are left out of short runs")
	}
	if err := systemd.Available(); err != nil {
		t.Skip("cannot run systemd machines:", err)
	}
	libexec := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-ldflags=-s", "-o", filepath.Join(libexec, "lab")+"/", "../cmd/k3s", "../cmd/ccm")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the stand-ins: %v\n%s", err, out)
	}
	backend, err := systemd.New(t.Context(), systemd.Options{Libexec: libexec, Progress: t.Output()})
	w := world{t, backend}
	w.must(err)
	t.Cleanup(func() { w.must(backend.Close()) })
	w.must(backend.SetNetwork(t.Context(), machine.Network{ID: 1, Range: netip.MustParsePrefix("10.0.0.0/16")}))
	return w
}

func newLongWorld(t *testing.T) world {
	t.Helper()
	if os.Getenv("HKCTL_TEST_LONG") != "1" {
		t.Skip("takes minutes; set HKCTL_TEST_LONG=1")
	}
	return newWorld(t)
}

func (w world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// boot starts a machine with an empty disk, and installs a release of k3s in a role.
func (w world) boot(id int64, role, version string) host {
	w.Helper()
	h := host{w, id}
	w.must(w.backend.Create(w.Context(), machine.Server{
		ID: id, Name: fmt.Sprint("node-", id), Image: machine.Image{OS: "debian-12"},
		PublicIPv4: netip.AddrFrom4([4]byte{198, 18, 1, byte(id)}), PublicMAC: fmt.Sprintf("96:00:00:00:00:%02x", id),
		Private: []machine.Interface{{NetworkID: 1, IP: netip.AddrFrom4([4]byte{10, 0, 0, byte(id)}), MAC: fmt.Sprintf("86:00:00:00:00:%02x", id)}},
	}))
	w.must(w.backend.Power(w.Context(), id, machine.PowerOn))
	h.await("systemctl is-active multi-user.target", "active")
	h.install(version)
	h.write("/etc/systemd/system/k3s.service", fmt.Sprintf(unit, role))
	h.run("systemctl daemon-reload")
	return h
}

func (h host) install(version string) {
	h.Helper()
	program, err := h.backend.K3s(version, machine.AMD64)
	h.must(err)
	_, err = h.try("cd /usr/local/bin; cat >new; chmod 755 new; mv new k3s", bytes.NewReader(program.Data))
	h.must(err)
}

func (h host) write(path, content string) {
	h.Helper()
	_, err := h.try("mkdir -p "+filepath.Dir(path)+"; cat >"+path, strings.NewReader(content))
	h.must(err)
}

// configure writes config.yaml from lines, for a node on the private network.
func (h host) configure(lines ...string) {
	h.Helper()
	h.write("/etc/rancher/k3s/config.yaml", fmt.Sprintf("node-ip: 10.0.0.%d\nflannel-iface: enp7s0\n%s\n", h.id, strings.Join(lines, "\n")))
}

// start restarts k3s with a new config and an empty journal, and does not wait.
func (h host) start(lines ...string) {
	h.Helper()
	h.configure(lines...)
	h.run("systemctl stop k3s; journalctl -q --rotate --vacuum-time=1us; systemctl start --no-block k3s")
}

func (h host) try(script string, stdin io.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(h.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	status, err := h.backend.Exec(ctx, h.id, machine.Command{
		Args: []string{"sh", "-ec", "exec 2>&1; export KUBECONFIG=/etc/rancher/k3s/k3s.yaml; " + script}, Stdin: stdin, Stdout: &out, Stderr: io.Discard,
	})
	if err == nil && status != 0 {
		err = fmt.Errorf("on node-%d, %s: exit status %d: %s", h.id, script, status, &out)
	}
	return strings.TrimSpace(out.String()), err
}

func (h host) run(script string) string {
	h.Helper()
	out, err := h.try(script, nil)
	h.must(err)
	return out
}

// expect checks that a script prints want, whatever its exit status.
func (h host) expect(script, want string) {
	h.Helper()
	if out, _ := h.try(script, nil); !strings.Contains(out, want) {
		h.Errorf("on node-%d, %s\ngot  %q\nwant %q", h.id, script, out, want)
	}
}

// await repeats a script until it succeeds and prints exactly want.
func (h host) await(script, want string) {
	h.Helper()
	began := time.Now()
	for {
		out, err := h.try(script, nil)
		if err == nil && out == want {
			h.Logf("%5.1fs node-%d: %s", time.Since(began).Seconds(), h.id, script)
			return
		}
		if time.Since(began) > 150*time.Second {
			journal, _ := h.try("journalctl -u k3s -n 60 -o cat | cut -c-400; k3s kubectl get nodes,pods -A -o wide", nil)
			h.Fatalf("on node-%d, %s\ngot  %q (%v)\nwant %q\n%s", h.id, script, out, err, want, journal)
		}
		time.Sleep(time.Second)
	}
}

func (h host) awaitActive() {
	h.Helper()
	h.await("systemctl is-active k3s", "active")
}

func (h host) awaitLog(fragment string) {
	h.Helper()
	h.await("journalctl -u k3s -o cat | grep -qF '"+fragment+"'", "")
}

// nodes is a script that prints one field of every Node.
func nodes(field string) string {
	return "k3s kubectl get nodes -o jsonpath='{.items[*]" + field + "}'"
}

func condition(kind string) string {
	return nodes(`.status.conditions[?(@.type=="` + kind + `")].status`)
}
