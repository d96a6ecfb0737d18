package kubeclient_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeclient"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/charts"
	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/systemd"
)

const (
	nodeName  = "prod-cp-1"
	machineID = 2
	startK3s  = `cat >/usr/local/bin/k3s; chmod 755 /usr/local/bin/k3s; mkdir -p /etc/rancher/k3s
cat >/etc/rancher/k3s/config.yaml <<END
node-ip: 10.0.0.2
flannel-iface: enp7s0
token: secret
disable-cloud-controller: true
disable: [servicelb, traefik, metrics-server, local-storage]
kubelet-arg: [cloud-provider=external]
END
systemd-run --unit k3s -p Type=notify -p Delegate=yes -p KillMode=process -p TimeoutStartSec=infinity /usr/local/bin/k3s server`
)

// world is real Kubernetes on one systemd machine, with a Hetzner project that lists it and the lab's charts.
type world struct {
	backend   *systemd.Backend
	cluster   kube.Cluster
	api       *hetzner.API
	endpoint  string
	networkID int64
	mirror    string
	downloads atomic.Int64
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newWorld(t *testing.T) *world {
	skip := t.Skip
	if os.Getenv("HKCTL_REQUIRE_TIERS") != "" {
		skip = t.Fatal
	}
	if testing.Short() {
		skip("boots a machine, which -short leaves out")
	}
	if err := systemd.Available(); err != nil {
		skip("cannot run systemd machines:", err)
	}
	ctx, libexec := t.Context(), t.TempDir()
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s", "-o", filepath.Join(libexec, "lab")+"/", "../../../../lab/cmd/k3s", "../../../../lab/cmd/ccm")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the stand-ins: %v\n%s", err, out)
	}
	w := &world{backend: must(systemd.New(ctx, systemd.Options{Libexec: libexec, Progress: t.Output()}))}
	t.Cleanup(func() { check(t, w.backend.Close()) })
	public := netip.MustParseAddr("198.18.1.2")
	check(t, w.backend.SetNetwork(ctx, machine.Network{ID: 1, Range: netip.MustParsePrefix("10.0.0.0/16")}))
	check(t, w.backend.Create(ctx, machine.Server{
		ID: machineID, Name: nodeName, Image: machine.Image{OS: "debian-12"}, PublicIPv4: public, PublicMAC: "96:00:00:00:00:02",
		Private: []machine.Interface{{NetworkID: 1, IP: netip.MustParseAddr("10.0.0.2"), MAC: "86:00:00:00:00:02"}},
	}))
	check(t, w.backend.Power(ctx, machineID, machine.PowerOn))
	w.serveProject(t)
	w.serveCharts(t)
	eventually(t, "the machine boots", func() error { _, err := w.try(t, "systemctl is-active multi-user.target", nil); return err })
	_, err := w.try(t, startK3s, bytes.NewReader(must(w.backend.K3s(release.Latest, machine.AMD64)).Data))
	check(t, err)

	connector := kubeclient.Connector{Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return w.backend.Dial(ctx, network, netip.AddrPortFrom(public, 6443).String())
	}}
	w.cluster = must(connector.Connect(ctx, []byte(w.run(t, "cat $KUBECONFIG"))))
	return w
}

func (w *world) serveProject(t *testing.T) {
	w.api = hetzner.New(hetzner.Options{})
	t.Cleanup(w.api.Close)
	web := &httptest.Server{Listener: must(w.backend.Listen()), Config: &http.Server{Handler: w.api}}
	web.Start()
	t.Cleanup(web.Close)
	ctx, client := t.Context(), w.api.Client()
	_, addresses, _ := net.ParseCIDR("10.0.0.0/16")
	network, _, err := client.Network.Create(ctx, hcloud.NetworkCreateOpts{Name: "prod", IPRange: addresses, Subnets: []hcloud.NetworkSubnet{
		{Type: hcloud.NetworkSubnetTypeCloud, IPRange: addresses, NetworkZone: hcloud.NetworkZoneEUCentral},
	}})
	check(t, err)
	created, _, err := client.Server.Create(ctx, hcloud.ServerCreateOpts{
		Name: nodeName, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"},
		Location: &hcloud.Location{Name: "fsn1"}, Networks: []*hcloud.Network{network},
	})
	check(t, err)
	check(t, client.Action.WaitFor(ctx, append(created.NextActions, created.Action)...))
	w.endpoint, w.networkID = web.URL+"/v1", network.ID
}

func (w *world) serveCharts(t *testing.T) {
	repository := must(charts.Handler())
	web := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, request *http.Request) {
		w.downloads.Add(1)
		repository.ServeHTTP(out, request)
	}))
	t.Cleanup(web.Close)
	w.mirror = web.URL
}

func (w *world) try(t *testing.T, script string, stdin io.Reader) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	var out strings.Builder
	status, err := w.backend.Exec(ctx, machineID, machine.Command{
		Args:  []string{"sh", "-ec", "exec 2>&1; export KUBECONFIG=/etc/rancher/k3s/k3s.yaml; " + script},
		Stdin: stdin, Stdout: &out, Stderr: io.Discard,
	})
	if err == nil && status != 0 {
		err = fmt.Errorf("%s: exit status %d: %s", script, status, &out)
	}
	return strings.TrimSpace(out.String()), err
}

func (w *world) run(t *testing.T, script string) string {
	t.Helper()
	out, err := w.try(t, script, nil)
	check(t, err)
	return out
}

func eventually(t *testing.T, what string, condition func() error) {
	t.Helper()
	began := time.Now()
	for err := condition(); err != nil; err = condition() {
		if time.Since(began) > 2*time.Minute {
			t.Fatalf("waiting until %s: %v", what, err)
		}
		time.Sleep(100 * time.Millisecond)
	}
	t.Logf("%5.1fs until %s", time.Since(began).Seconds(), what)
}
