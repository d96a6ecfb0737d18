package layering

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/hkctl/hkctl/"

// listed is a package as go list gives it.
type listed struct {
	ImportPath string
	Dir        string
	Export     string
	GoFiles    []string
	Deps       []string
}

func (p listed) folder() string { return strings.TrimPrefix(p.ImportPath, module) }

func list(t *testing.T, arguments ...string) (packages []listed) {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-json=ImportPath,Dir,Export,GoFiles,Deps"}, arguments...)...).Output()
	if err != nil {
		t.Fatal(err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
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
	return packages
}

// layer is a folder. Every package under it belongs to it, unless a longer one holds the package too.
type layer string

const (
	proto     layer = "proto"
	agent     layer = "agent"
	cloudInit layer = "cloud-init"
	images    layer = "images"
	lab       layer = "lab"

	// kube and pins are part of the model, and public so that the lab can use them.
	kube     layer = "controller/kube"
	pins     layer = "controller/pins"
	base     layer = "controller/internal/base"
	model    layer = "controller/internal/model"
	adapter  layer = "controller/internal/adapter"
	workflow layer = "controller/internal/workflow"
	server   layer = "controller/internal/server"
	operator layer = "controller/internal/operator"
	cli      layer = "controller/cli"

	// controller is that one package, and nothing under it.
	controller   layer = "controller"
	daemon       layer = "controller/daemon"
	hkController layer = "controller/cmd/hk-controller"
	hkctl        layer = "controller/cmd/hkctl"
)

const (
	hcloud        = "github.com/hetznercloud/hcloud-go"
	helm          = "helm.sh"
	clientGo      = "k8s.io/client-go"
	bbolt         = "go.etcd.io/bbolt"
	cloudProvider = "k8s.io/cloud-provider"
)

// rule says what a layer may depend on, however indirectly. Its own packages are always allowed.
type rule struct {
	uses []layer
	// shuns lists outside modules.
	shuns []string
}

var (
	belowModel    = []layer{proto, cloudInit, base, kube, pins}
	belowWorkflow = append([]layer{model, adapter}, belowModel...)
	clients       = []string{hcloud, helm, clientGo, bbolt, cloudProvider}
	// hkctl stays small and starts fast.
	heavy = []string{helm, clientGo, cloudProvider}
)

var rules = map[layer]rule{
	proto:        {nil, clients},
	cloudInit:    {[]layer{proto}, clients},
	images:       {[]layer{proto, cloudInit}, clients},
	agent:        {[]layer{proto}, append([]string{hcloud}, heavy...)},
	base:         {nil, clients},
	kube:         {nil, clients},
	pins:         {nil, clients},
	model:        {belowModel, clients},
	adapter:      {append([]layer{model}, belowModel...), []string{cloudProvider}},
	workflow:     {belowWorkflow, heavy},
	server:       {append([]layer{workflow}, belowWorkflow...), heavy},
	controller:   {append([]layer{server, workflow}, belowWorkflow...), heavy},
	daemon:       {append([]layer{controller, server, workflow}, belowWorkflow...), []string{cloudProvider}},
	hkController: {append([]layer{daemon, controller, server, workflow}, belowWorkflow...), []string{cloudProvider}},
	operator:     {append([]layer{images}, belowWorkflow...), heavy},
	cli:          {append([]layer{operator, images}, belowWorkflow...), heavy},
	hkctl:        {append([]layer{cli, operator, images}, belowWorkflow...), heavy},
	lab:          {append([]layer{agent, daemon, controller, cli, operator, server, workflow, images}, belowWorkflow...), nil},
}

func under(path, folder string) bool { return path == folder || strings.HasPrefix(path, folder+"/") }

// layerOf returns "" for a folder that is in no layer.
func layerOf(folder string) (found layer) {
	for l := range rules {
		if (folder == string(l) || l != controller && under(folder, string(l))) && len(l) > len(found) {
			found = l
		}
	}
	return found
}

// workflowOf returns the name of the workflow that a folder belongs to.
func workflowOf(folder string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(folder, string(workflow)+"/"), "/")
	return name
}

// breach says why a package breaks the rules, or returns "".
func breach(p listed) string {
	own := layerOf(p.folder())
	if own == "" {
		return "is in no layer's folder"
	}
	for _, dep := range p.Deps {
		folder, ours := strings.CutPrefix(dep, module)
		switch other := layerOf(folder); {
		case !ours && slices.ContainsFunc(rules[own].shuns, func(shunned string) bool { return under(dep, shunned) }):
			return fmt.Sprintf("links %s, which %s may not", dep, own)
		case !ours:
		case own == workflow && other == workflow && workflowOf(folder) != workflowOf(p.folder()):
			return "depends on " + folder + ", but workflows meet only in the record and the observations"
		case other != own && !slices.Contains(rules[own].uses, other):
			return fmt.Sprintf("depends on %s, which %s may not", folder, own)
		}
	}
	return ""
}

func TestImportsPointDown(t *testing.T) {
	empty := maps.Clone(rules)
	for _, p := range list(t, module+"...") {
		delete(empty, layerOf(p.folder()))
		if why := breach(p); why != "" {
			t.Errorf("%s %s", p.folder(), why)
		}
	}
	for l := range empty {
		t.Errorf("the layer %s has no package", l)
	}
}

// The lab's watch for losses is worth something only if it shares no judgement with the planner.
func TestWatchKnowsNothingOfTheController(t *testing.T) {
	for _, dep := range list(t, module+"lab/watch")[0].Deps {
		if under(dep, module+string(controller)) || under(dep, module+string(agent)) {
			t.Errorf("lab/watch depends on %s", dep)
		}
	}
}

func TestImportRulesRefuse(t *testing.T) {
	const internal = module + "controller/internal/"
	for from, to := range map[string]string{
		internal + "workflow/rollout":    internal + "workflow/backup",
		internal + "workflow/recovery":   internal + "server/leader",
		internal + "operator/bootstrap":  internal + "server/api",
		internal + "server/api":          internal + "operator/client",
		internal + "model/plan":          internal + "adapter/store",
		internal + "model/node":          hcloud + "/v2/hcloud",
		internal + "unsorted":            "fmt",
		module + "agent/internal/link":   internal + "base/sleep",
		module + "controller/cmd/hkctl":  clientGo + "/rest",
		module + "controller/cli":        module + "lab/hetzner",
		module + "controller/cmd/hk-new": "fmt",
	} {
		if breach(listed{ImportPath: from, Deps: []string{to}}) == "" {
			t.Errorf("%s may import %s", from, to)
		}
	}
}
