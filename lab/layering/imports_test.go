package layering

import (
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/hkctl/hkctl/"

type listed struct {
	ImportPath string
	Dir        string
	Deps       []string
}

// rule forbids the packages under some folders to depend, however indirectly, on others.
type rule struct {
	why       string
	from      []string
	forbidden []string
}

func internal(names ...string) []string {
	for i, name := range names {
		names[i] = "controller/internal/" + name
	}
	return names
}

const (
	hcloud   = "github.com/hetznercloud/hcloud-go"
	helm     = "helm.sh"
	clientGo = "k8s.io/client-go"
	bbolt    = "go.etcd.io/bbolt"
)

var (
	pure      = internal("spec", "config", "importer", "plan", "nodespec", "diagnose", "catalogue", "record", "finding", "firewall", "inventory", "signature")
	adapters  = internal("cloud", "infra", "kubeclient", "helm", "store", "history", "blobs", "pki", "k3srelease", "archive", "bucket", "home")
	workflows = internal("core", "fleet", "rollout", "leader", "membership", "enrol", "change", "overview", "api",
		"addons", "backup", "recovery", "rotation", "access", "metrics", "preflight", "bootstrap", "destroy", "client")
	commands = []string{"controller/cli", "controller/cmd"}
)

var rules = []rule{
	{"the product never knows of the lab", []string{"agent", "controller", "cloud-init", "images", "proto"}, []string{"lab"}},
	{"the agent and the controller share only proto", []string{"agent"}, []string{"controller", "cloud-init"}},
	{"the agent and the controller share only proto", []string{"controller", "cloud-init"}, []string{"agent"}},
	{"proto is at the bottom", []string{"proto"}, []string{"agent", "controller", "cloud-init", "images"}},
	{"only the lab runs a cloud controller", []string{"agent", "controller", "cloud-init", "images", "proto"}, []string{"k8s.io/cloud-provider", "k8s.io/controller-manager"}},
	{"the agent stays small", []string{"agent"}, []string{hcloud, helm, clientGo}},
	{"hkctl stays small and starts fast", []string{"controller/cmd/hkctl"}, []string{helm, clientGo}},
	{"pure packages touch nothing outside", pure, slices.Concat([]string{hcloud, helm, clientGo, bbolt}, workflows, commands)},
	{"adapters know of no workflow", adapters, slices.Concat(workflows, commands)},
	{"workflows know of no command", workflows, commands},
}

func under(path string, folders []string) bool {
	path = strings.TrimPrefix(path, module)
	return slices.ContainsFunc(folders, func(folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") })
}

func TestImportsPointOneWay(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "go", "list", "-json=ImportPath,Dir,Deps", module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	var packages []listed
	for decoder := json.NewDecoder(strings.NewReader(string(out))); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		// go test repeats a cached result until a folder that the test itself opened has changed.
		if _, err := os.ReadDir(p.Dir); err != nil {
			t.Fatal(err)
		}
		packages = append(packages, p)
	}
	for _, r := range rules {
		for _, folder := range r.from {
			if !slices.ContainsFunc(packages, func(p listed) bool { return under(p.ImportPath, []string{folder}) }) {
				t.Errorf("a rule names %s, which does not exist", folder)
			}
		}
		for _, p := range packages {
			if i := slices.IndexFunc(p.Deps, func(dep string) bool { return under(dep, r.forbidden) }); i >= 0 && under(p.ImportPath, r.from) {
				t.Errorf("%s depends on %s, but %s", p.ImportPath, p.Deps[i], r.why)
			}
		}
	}
}
