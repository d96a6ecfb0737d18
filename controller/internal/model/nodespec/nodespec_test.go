package nodespec

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	yaml "go.yaml.in/yaml/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func twoPools() *spec.Cluster {
	return &spec.Cluster{
		Name:          "prod",
		ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 3}},
		Workers:       []spec.Pool{{Name: "arm", Type: "cax21", Location: "fsn1", Count: 1}},
	}
}

// fresh returns the record of a cluster whose servers exist and whose etcd does not.
func fresh(t testing.TB, cluster *spec.Cluster) *hkctlv1.Record {
	t.Helper()
	cluster.Defaults()
	data, err := spec.Marshal(cluster)
	if err != nil {
		t.Fatal(err)
	}
	r := &hkctlv1.Record{
		Format: record.Format, Active: "prod-cp-1", Founding: &hkctlv1.Founding{Founder: "prod-cp-1"}, Nodes: map[string]*hkctlv1.NodeRecord{},
		Secrets:   &hkctlv1.Secrets{K3SServerPassword: "server-password", K3SAgentPassword: "agent-password"},
		Revisions: []*hkctlv1.Revision{{Number: 1, Spec: data, K3S: &hkctlv1.K3SRelease{Version: "v1.34.3+k3s1", Sha256Amd64: "x86", Sha256Arm64: "arm"}}},
	}
	for i, name := range []string{"prod-cp-1", "prod-cp-2", "prod-arm-1"} {
		node := &hkctlv1.NodeRecord{Name: name, Pool: "cp", Role: hkctlv1.Role_ROLE_CONTROL_PLANE, Revision: 1,
			Server: &hkctlv1.Server{Id: int64(i + 1), Arch: hkctlv1.Arch_ARCH_AMD64, PrivateIp: fmt.Sprint("10.0.0.", i+2), PublicIpv4: fmt.Sprint("192.0.2.", i+2)}}
		if name == "prod-arm-1" {
			node.Pool, node.Role, node.Server.Arch = "arm", hkctlv1.Role_ROLE_WORKER, hkctlv1.Arch_ARCH_ARM64
		}
		r.Nodes[name] = node
	}
	return r
}

func founded(r *hkctlv1.Record) *hkctlv1.Record {
	r.Founding.K3SCaHash, r.Founding.KubeSystemUid = "cafe", "uid"
	r.Nodes["prod-cp-1"].JoinedAt = timestamppb.Now()
	return r
}

func viewOf(t testing.TB, r *hkctlv1.Record) *record.View {
	t.Helper()
	view, err := record.NewView(proto.CloneOf(r), nil)
	if err != nil {
		t.Fatal(err)
	}
	return view
}

func stateOf(t *testing.T, r *hkctlv1.Record, name string) *hkctlv1.DesiredState {
	view := viewOf(t, r)
	return Build(view, view.Node(name))
}

func file(state *hkctlv1.DesiredState, path string) string {
	for _, f := range state.GetFiles() {
		if f.GetPath() == path {
			return string(f.GetContent())
		}
	}
	return ""
}

func k3sUnit(state *hkctlv1.DesiredState) *hkctlv1.Unit {
	return state.GetUnits()[len(state.GetUnits())-1]
}

func foundsEtcd(state *hkctlv1.DesiredState) bool {
	return slices.ContainsFunc(state.GetOperations(), func(o *hkctlv1.Operation) bool { return o.GetFoundEtcd() != nil })
}

func TestEtcdIsFoundedOnceByOneNode(t *testing.T) {
	r := fresh(t, twoPools())
	if first, second := stateOf(t, r, "prod-cp-1"), stateOf(t, r, "prod-cp-2"); !foundsEtcd(first) || foundsEtcd(second) || k3sUnit(second).GetRunning() {
		t.Errorf("before the founding:\n%v\n%v", first, second)
	}
	first, second := stateOf(t, founded(r), "prod-cp-1"), stateOf(t, r, "prod-cp-2")
	if foundsEtcd(first) || strings.Contains(first.String(), "cluster-init") || len(k3sUnit(first).GetStartConditions()) == 0 {
		t.Errorf("the founder could found again: %v", first)
	}
	if join := file(second, layout.K3sJoinDropIn); !k3sUnit(second).GetRunning() || !strings.Contains(join, "https://10.0.0.2:6443") || !strings.Contains(join, "K10cafe::server:server-password") {
		t.Errorf("the second control plane joins with %q", join)
	}
}

// k3s 3551, HK 609.
func TestWorkerGetsItsOwnBinaryAddressTokenAndLabels(t *testing.T) {
	cluster := twoPools()
	cluster.Workers[0].Labels = spec.Labels{"tier": "no", "node-role.kubernetes.io/web": "true"}
	state := stateOf(t, founded(fresh(t, cluster)), "prod-arm-1")
	if binary := state.GetBinaries()[0]; binary.GetSha256() != "arm" || !strings.HasSuffix(binary.GetUrl(), "/v1.34.3%2Bk3s1/k3s-arm64") {
		t.Errorf("binary: %v", binary)
	}
	if text := state.String(); strings.Contains(text, "server-password") || !strings.Contains(text, "K10cafe::node:agent-password") {
		t.Errorf("tokens: %s", text)
	}
	var config struct {
		IP     []string `yaml:"node-ip"`
		Labels []string `yaml:"node-label"`
	}
	err := yaml.Unmarshal([]byte(file(state, layout.K3sConfig)), &config)
	if err != nil || !slices.Equal(config.IP, []string{"10.0.0.4"}) || !slices.Equal(config.Labels, []string{"hkctl/pool=arm", "tier=no"}) {
		t.Errorf("config: %+v, %v", config, err)
	}
}

func TestUsersTextStaysText(t *testing.T) {
	for _, text := range []string{"no", "0644", "a: b\ncluster-init: true", `"; #`, "\u0085\x7f"} {
		cluster := twoPools()
		cluster.K3s.ServerConfig = spec.K3sConfig{"write-kubeconfig-mode": spec.K3sText(text), "disable": spec.K3sText("coredns")}
		var config struct {
			Mode    any  `yaml:"write-kubeconfig-mode"`
			Init    bool `yaml:"cluster-init"`
			Disable []string
		}
		err := yaml.Unmarshal([]byte(file(stateOf(t, fresh(t, cluster), "prod-cp-1"), layout.K3sConfig)), &config)
		if err != nil || config.Mode != text || config.Init || !slices.Contains(config.Disable, "coredns") || !slices.Contains(config.Disable, "traefik") {
			t.Errorf("%q reads as %+v, %v", text, config, err)
		}
	}
}

// If these change, updating hkctl restarts k3s on every node at once.
func TestRestartKeysAreTheSameInEveryRelease(t *testing.T) {
	r := fresh(t, twoPools())
	for name, want := range map[string]string{"prod-cp-1": "b078572df6b43fde02a0326e", "prod-arm-1": "084e04780c007cd5cdf81718"} {
		if got := k3sUnit(stateOf(t, r, name)).GetRestartKey(); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestOnlyWhatK3sReadsAtItsStartRestartsIt(t *testing.T) {
	for name, c := range map[string]struct {
		change   func(*spec.Cluster)
		restarts bool
	}{
		"label":       {func(c *spec.Cluster) { c.Workers[0].Labels = spec.Labels{"a": "b"} }, false},
		"sysctl":      {func(c *spec.Cluster) { c.Node.Sysctls = spec.Sysctls{"vm.swappiness": "1"} }, false},
		"server key":  {func(c *spec.Cluster) { c.API.TLSNames = []string{"a.example"} }, false},
		"kubelet arg": {func(c *spec.Cluster) { c.K3s.KubeletArgs = []string{"max-pods=9"} }, true},
		"registry":    {func(c *spec.Cluster) { c.Node.Registries = map[string]spec.Registry{"a.example": {Username: "u"}} }, true},
	} {
		changed := twoPools()
		c.change(changed)
		from, to := viewOf(t, fresh(t, twoPools())), viewOf(t, fresh(t, changed))
		if got := Restarts(from.Current(), to.Current(), from.Spec, to.Spec, from.Node("prod-arm-1")); got != c.restarts {
			t.Errorf("%s: restarts a worker: %v", name, got)
		}
	}
}

func TestCacheFollowsEveryInput(t *testing.T) {
	var cache Cache
	r := fresh(t, twoPools())
	for i, change := range []func(){
		func() {},
		func() { founded(r) },
		func() {
			r.Rollout = &hkctlv1.Rollout{Tasks: []*hkctlv1.Task{{Node: "prod-cp-1", Kind: hkctlv1.TaskKind_TASK_KIND_RECONFIGURE, Step: hkctlv1.TaskStep_TASK_STEP_ACT}}}
		},
		func() { r.Active = "prod-cp-2" },
		func() { r.Nodes["prod-cp-2"].Gone = true },
		func() { r.Secrets.K3SAgentPassword = "rotated" },
		func() { r.Infrastructure = &hkctlv1.Infrastructure{NetworkGateway: "10.0.0.1"} },
		func() { r.Nodes["prod-arm-1"].Hold = "a test" },
	} {
		change()
		r.Sequence++
		for name := range r.GetNodes() {
			if got, want := cache.Of(viewOf(t, r), name), stateOf(t, r, name); got.GetDigest() != want.GetDigest() {
				t.Errorf("after change %d the cached state of %s is stale", i, name)
			}
		}
	}
}

func TestSELinuxNodesGetTheRulesThatK3sPolicyLacks(t *testing.T) {
	cluster := twoPools()
	cluster.Addons = map[spec.AddonName]spec.Addon{spec.AddonLonghorn: {Enabled: spec.On}}
	modules := stateOf(t, fresh(t, cluster), "prod-arm-1").GetSelinux().GetModules()
	if len(modules) != 1 || !strings.Contains(modules[0].GetSource(), "container_t kernel_t") || !strings.Contains(modules[0].GetSource(), "iscsid_t") {
		t.Errorf("modules: %v", modules)
	}
}

func TestMultipathdLeavesLonghornsDevicesAloneWithNoRestartOfK3s(t *testing.T) {
	const path = "/etc/multipath/conf.d/hkctl.conf"
	cluster := twoPools()
	cluster.OS = spec.Ubuntu2404
	before := fresh(t, cluster)
	cluster.Addons = map[spec.AddonName]spec.Addon{spec.AddonLonghorn: {Enabled: spec.On}}
	after := fresh(t, cluster)
	without, with := file(stateOf(t, before, "prod-arm-1"), path), file(stateOf(t, after, "prod-arm-1"), path)
	if without != "" || strings.Join(strings.Fields(with), " ") != `blacklist { device { vendor "IET" product "VIRTUAL-DISK" } }` {
		t.Errorf("without Longhorn: %q\nwith it: %q", without, with)
	}
	if RecordedRestartKey(viewOf(t, before), 1, "arm") != RecordedRestartKey(viewOf(t, after), 1, "arm") {
		t.Error("the restart key changed")
	}
}

func TestOnlyANodeWithNoPublicIPv4IsGivenResolvers(t *testing.T) {
	r := fresh(t, twoPools())
	r.Nodes["prod-arm-1"].Server.PublicIpv4 = ""
	private, public := stateOf(t, r, "prod-arm-1").GetNetwork(), stateOf(t, r, "prod-cp-1").GetNetwork()
	if !slices.Contains(private.GetDnsServers(), "185.12.64.1") || len(public.GetDnsServers()) > 0 {
		t.Errorf("private: %v\npublic: %v", private, public)
	}
}

func TestRetiringControlPlaneCannotJoinAgain(t *testing.T) {
	r := founded(fresh(t, twoPools()))
	r.Nodes["prod-cp-2"].JoinedAt, r.Nodes["prod-cp-2"].Retiring = timestamppb.Now(), true
	if state := stateOf(t, r, "prod-cp-2"); file(state, layout.K3sJoinDropIn) != "" || !k3sUnit(state).GetRunning() {
		t.Errorf("it must run on, with no server to join: %v", state)
	}
}

func TestStockNodeGetsTheToolOfItsHostFirewall(t *testing.T) {
	cluster := twoPools()
	cluster.OS, cluster.Network.Private = spec.Debian12, spec.Off
	if packages := stateOf(t, fresh(t, cluster), "prod-arm-1").GetPackages(); !slices.Equal(packages, []string{"nftables"}) {
		t.Errorf("packages: %v", packages)
	}
}
