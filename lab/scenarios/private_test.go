package scenarios

import (
	"net"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/assets"
)

// curlTimedOut is curl's exit status when its packets are dropped.
const curlTimedOut = 28

// kubectlProgram returns the path of the lab's kubectl, for the user's shell.
func (w *World) kubectlProgram() string {
	w.T.Helper()
	cache, err := assets.OpenCache(nil)
	if err != nil {
		w.T.Fatal(err)
	}
	versions := assets.KubernetesVersions()
	folder, err := cache.Kubernetes(w.T.Context(), versions[len(versions)-1])
	if err != nil {
		w.T.Fatal(err)
	}
	return filepath.Join(folder, "kubectl")
}

// awaitOutput returns the first group of a pattern, once a command has printed it.
func (w *World) awaitOutput(p *Process, pattern string) (group string) {
	w.T.Helper()
	w.Eventually(pattern, func() bool {
		match := regexp.MustCompile(pattern).FindStringSubmatch(p.Output())
		if match != nil {
			group = match[1]
		} else if p.Ended() {
			w.T.Fatalf("want %s, but %s", pattern, p.Wait())
		}
		return match != nil
	})
	return group
}

// TestClosedClusterInASharedNetwork has two subjects, since a lab is slow to start.
func TestClosedClusterInASharedNetwork(t *testing.T) {
	w := kubernetes(t)
	parse := func(text string) *net.IPNet { _, parsed, _ := net.ParseCIDR(text); return parsed }
	subnet := func(text string) hcloud.NetworkSubnet {
		return hcloud.NetworkSubnet{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: hcloud.NetworkZoneEUCentral, IPRange: parse(text)}
	}
	network, _, err := w.API.Client().Network.Create(t.Context(), hcloud.NetworkCreateOpts{
		Name: "office", IPRange: parse("172.16.0.0/12"), Subnets: []hcloud.NetworkSubnet{subnet("172.16.0.0/24"), subnet("172.20.5.0/24")},
	})
	if err != nil {
		t.Fatal(err)
	}
	w.Apply(clusterFile("prod", 1, 1) + lean + "network: {existing: office, cidr: 172.16.0.0/12, subnet: 172.20.5.0/24}\nfirewall: {api_sources: []}\n")
	status := w.Status()
	curl := func(url string) []string { return []string{"curl", "--silent", "--insecure", "--max-time", "5", url} }

	w.step(t, "kubectl works through the proxy", func(w *World, _ *testing.T) {
		w.Spawn(nil, "curl", curl("https://" + status.Node("prod-cp-1").PublicIP + ":6443/")[1:]...).Wait().Expect(curlTimedOut)
		program := w.kubectlProgram()
		through := func(proxy *Process) func(stdin string, args ...string) *Process {
			path := w.awaitOutput(proxy, `(?m)^(/.*kubeconfig\.yaml)\n`)
			return func(stdin string, args ...string) *Process {
				return w.Spawn(strings.NewReader(stdin), program, append([]string{"--kubeconfig", path, "--cache-dir", w.Dir}, args...)...)
			}
		}
		kubectl := through(w.Spawn(nil, "hkctl", "proxy"))
		watch := kubectl("", "get", "pods", "--watch")
		kubectl("", "run", "web", "--image=localhost/busybox:lab", "--", "sh", "-c", "mkdir /www; echo hello | tee /www/index.html; exec httpd -f -h /www").Wait().Expect(0)
		w.awaitOutput(watch, `web .*(Running)`)
		kubectl(strings.Repeat("x", 3<<20), "exec", "-i", "web", "--", "wc", "-c").Wait().Expect(0, "3145728")
		w.awaitOutput(kubectl("", "logs", "--follow", "web"), `(hello)`)
		local := w.awaitOutput(kubectl("", "port-forward", "web", ":80"), `from (127\.0\.0\.1:\d+)`)
		w.Spawn(nil, "curl", curl("http://" + local)[1:]...).Wait().Expect(0, "hello")

		credential := strings.TrimSpace(w.Hkctl("access", "grant", "dana", "--yes").Expect(0).Stdout)
		viewersProxy := w.With("HKCTL_CREDENTIAL="+credential).Spawn(nil, "hkctl", "proxy")
		viewer := through(viewersProxy)
		viewer("", "exec", "web", "--", "true").Wait().Expect(1, "forbidden")
		w.awaitOutput(viewer("", "get", "pods", "--watch"), `(web)`)
		w.Hkctl("access", "revoke", "dana", "--yes").Expect(0)
		viewersProxy.Wait().Expect(2, "revoked")
	})

	w.step(t, "a neighbour reaches neither etcd nor a kubelet", func(w *World, t *testing.T) {
		if _, _, err := w.API.Client().Server.Create(t.Context(), hcloud.ServerCreateOpts{
			Name: "neighbour", ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"},
			Location: &hcloud.Location{Name: "fsn1"}, Networks: []*hcloud.Network{network},
		}); err != nil {
			t.Fatal(err)
		}
		reaches := func(from, url string) bool { _, err := w.Output(t.Context(), from, curl(url)...); return err == nil }
		controlPlane, kubelet := "https://"+status.Node("prod-cp-1").PrivateIP, "https://"+status.Node("prod-general-1").PrivateIP+":10250/healthz"
		w.Eventually("the neighbour to reach the API", func() bool { return reaches("neighbour", controlPlane+":6443/") })
		for _, url := range []string{kubelet, controlPlane + ":2379/", controlPlane + ":2380/"} {
			// etcd asks for a certificate, so only the exit status tells a dropped packet from its refusal.
			if out := w.on("neighbour", "sh", "-c", strings.Join(curl(url), " ")+"; echo $?"); out != "28" {
				t.Errorf("%s: curl gave %s", url, out)
			}
		}

		w.on("prod-general-1", "systemctl", "disable", "--now", "hk-agent")
		w.Fault("power-off", "prod-general-1")
		w.Eventually("Hetzner to start it again", func() bool { _, err := w.Inject(t.Context(), "power-on", "prod-general-1"); return err == nil })
		w.Eventually("the kubelet to answer a peer again", func() bool { return reaches("prod-cp-1", kubelet) })
		if w.on("prod-general-1", "sh", "-c", "systemctl is-active hk-agent || true") == "active" {
			t.Fatal("the agent runs, so it may be what loaded the filter")
		}
		if reaches("neighbour", kubelet) {
			t.Error("after a reboot with no agent, the neighbour reaches the kubelet")
		}
	})
}
