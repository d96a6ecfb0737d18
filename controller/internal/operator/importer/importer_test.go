package importer

import (
	"encoding/base64"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/terraform"
)

var update = flag.Bool("update", false, "rewrite testdata/want")

// cases gives each fixture's pools, or nothing for one that is refused.
var cases = map[string]string{
	"kh-variables":         "control-plane=3 web=2 edge-01=1 edge-02=1",
	"kh-longhorn":          "control-plane=1 storage=2",
	"kh-untidy":            "control-fsn1=3 agent-small=1 egress=2 egress-20=1 egress-2=0..5",
	"kh-v3-single":         "cp=1",
	"kh-no-static-workers": "cp-fsn1=1 cp-nbg1=1 cp-hel1=1 auto=1..4",
	"kh-robot":             "cp=3 web=1 robot=0 robot-2=0",
	"hk-external":          "masters=3 db=0 gpu=0",
	"kh-wrapper":           "",
	"hk-v0":                "masters=3 small=4 gpu=1",
	"hk-v1-indented":       "masters=1 static=2 auto=0..3",
	"hk-v2":                "masters=3 app=3 burst=1..9",
	"hk-mixed-single":      "masters=1",
	"hk-placeholders":      "",
	"kubeone":              "cp=3 pool1=2",
	"kubeone-alone":        "cp=3",
}

func fixture(name string) string { return filepath.Join("testdata", "cases", name) }

// transcript is all that an import prints, with paths relative to its folder.
func transcript(dir string, options Options) string {
	file, found := Import(dir, options)
	text := string(file)
	for _, f := range found {
		text += strings.TrimSpace(fmt.Sprintf("# %s:%d %s: %s. %s", f.GetFile(), f.GetLine(), f.GetCode(), f.GetMessage(), f.GetFix())) + "\n"
	}
	return strings.ReplaceAll(text, dir+string(filepath.Separator), "")
}

func imported(t *testing.T, path string, options Options) *spec.Cluster {
	t.Helper()
	file, found := Import(path, options)
	c, mistakes := config.Parse("cluster.yaml", file)
	if c == nil {
		t.Fatalf("import: %v\nvalidate: %v", found, mistakes)
	}
	return c
}

func pools(c *spec.Cluster) string {
	var all []string
	for _, p := range c.Pools() {
		if p.Autoscaled() {
			all = append(all, fmt.Sprintf("%s=%d..%d", p.Name, p.Autoscale.Min, p.Autoscale.Max))
		} else {
			all = append(all, fmt.Sprintf("%s=%d", p.Name, p.Count))
		}
	}
	return strings.Join(all, " ")
}

func TestFixtures(t *testing.T) {
	for name, wantPools := range cases {
		t.Run(name, func(t *testing.T) {
			got, golden := transcript(fixture(name), Options{}), filepath.Join("testdata", "want", name+".yaml")
			if *update {
				write(t, golden, got)
			}
			want, _ := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("-want +got (-update accepts it):\n%s", diff)
			}
			// Every secret in the fixtures starts this way.
			if strings.Contains(got, "SECRET-") || strings.Contains(got, base64.StdEncoding.EncodeToString([]byte("SECRET"))) {
				t.Errorf("a secret is shown:\n%s", got)
			}
			if wantPools == "" {
				if file, found := Import(fixture(name), Options{}); file != nil || !found.Has(finding.ImportUnresolved) {
					t.Errorf("want a refusal, got %v", found)
				}
			} else if got := pools(imported(t, fixture(name), Options{})); got != wantPools {
				t.Errorf("pools: got %s, want %s", got, wantPools)
			}
		})
	}
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestBOMAndCRLFChangeNothing(t *testing.T) {
	for name := range cases {
		dir, files := t.TempDir(), os.DirFS(fixture(name))
		err := fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			data, err := fs.ReadFile(files, path)
			write(t, filepath.Join(dir, path), "\ufeff"+strings.ReplaceAll(string(data), "\n", "\r\n"))
			return err
		})
		if diff := cmp.Diff(transcript(fixture(name), Options{}), transcript(dir, Options{})); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

// Reported in kube-hetzner #1089.
func TestLonghornLabelsBecomeOneLabelAndOneAnnotation(t *testing.T) {
	p := imported(t, fixture("kh-longhorn/kube.tf"), Options{}).Workers[0]
	got := fmt.Sprint(p.Labels, p.Annotations)
	want := `map[node.longhorn.io/create-default-disk:config] map[node.longhorn.io/default-disks-config:[ { "path":"/var/longhorn","allowScheduling":true, "tags":[ "ssd" ] } ]]`
	if got != want {
		t.Errorf("got %s", got)
	}
}

func TestSaysWhenPodsWillBeMoreConfined(t *testing.T) {
	const hetznerK3s = "cluster_name: a\nk3s_version: v1.34.3+k3s1\nmasters_pool: {instance_type: cx23, instance_count: 1, location: fsn1}\n"
	for path, want := range map[string]bool{
		fixture("kh-longhorn"):                           true,
		fixture("kh-v3-single"):                          false, // It has SELinux off.
		write(t, t.TempDir()+"/ubuntu.yaml", hetznerK3s): false,
		write(t, t.TempDir()+"/microos.yaml", hetznerK3s+"image: 123\nsnapshot_os: microos\n"): true,
	} {
		file, found := Import(path, Options{})
		if said := strings.Contains(fmt.Sprint(found), "node.selinux.modules"); file == nil || said != want {
			t.Errorf("%s: %v", path, found)
		}
	}
}

func TestFormatIsKnownByContent(t *testing.T) {
	for from, name := range map[string]string{"kh-longhorn/kube.tf": "pasted.yaml", "hk-mixed-single/config.yaml": "notes.txt", "kubeone-alone/kubeone.yaml": "manifest"} {
		data, err := os.ReadFile(fixture(from))
		if err != nil {
			t.Fatal(err)
		}
		if got := pools(imported(t, write(t, filepath.Join(t.TempDir(), name), string(data)), Options{})); got != cases[filepath.Dir(from)] {
			t.Errorf("%s as %s: got %s", from, name, got)
		}
	}
}

func TestValuesAreSuppliedInTerraformsOrder(t *testing.T) {
	pool := func(name string) string { return `[{name="` + name + `",server_type="cx23",location="fsn1",count=1}]` }
	env := map[string]string{"TF_VAR_control_planes": pool("env"), "TF_VAR_agents": pool("env-agents")}
	in := terraform.Inputs{LookupEnv: func(name string) (string, bool) { value, ok := env[name]; return value, ok }}
	check := func(want string) {
		t.Helper()
		if got := pools(imported(t, fixture("kh-wrapper/main.tf"), Options{Inputs: in})); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	check("env=1 env-agents=1")
	in.VarFiles = []string{write(t, filepath.Join(t.TempDir(), "prod.tfvars.json"), `{"agents": [{"name": "file", "server_type": "cx23", "location": "fsn1", "count": 2}]}`)}
	check("env=1 file=2")
	in.Vars = map[string]string{"agents": pool("flag")}
	check("env=1 flag=1")
}

// module is a kube.tf with one control plane, whose further arguments start on line 4.
func module(arguments, rest string) string {
	return `module "k" {
  source = "kube-hetzner/kube-hetzner/hcloud"
  control_plane_nodepools = [{ name = "cp", server_type = "cx23", location = "fsn1", labels = [], taints = [], count = 1 }]
  ` + arguments + "\n}\n" + rest + "\n"
}

func importText(t testing.TB, name, text string, options Options) ([]byte, finding.List) {
	return Import(write(t, filepath.Join(t.TempDir(), name), text), options)
}

func TestAnyReferenceCanBeSupplied(t *testing.T) {
	text := module(`firewall_kube_api_source = ["${chomp(data.http.me.response_body)}/32"]`, "")
	if _, found := importText(t, "kube.tf", text, Options{}); len(found) != 1 || found[0].GetLine() != 4 || !strings.Contains(found[0].GetFix(), "--var data.http.me.response_body=") {
		t.Errorf("got %v", found)
	}
	file, found := importText(t, "kube.tf", text, Options{Inputs: terraform.Inputs{Vars: map[string]string{"data.http.me.response_body": "192.0.2.9\n"}}})
	if !strings.Contains(string(file), "api_sources: [192.0.2.9/32]") {
		t.Errorf("got %s\n%v", file, found)
	}
}

func TestOptionsWithNoEffectAreRefused(t *testing.T) {
	hcl := module("cluster_name = var.cluster\nssh_public_key = var.key", `variable "cluster" { default = "a" }`+"\n"+`variable "spare" {}`)
	const yaml = "cluster_name: $NAME\nhetzner_token: ${TOKEN}\nmasters_pool: {instance_type: cx23, instance_count: 1, location: fsn1}\n"
	with := func(names ...string) Options {
		vars := map[string]string{}
		for _, name := range names {
			vars[name] = "a-value"
		}
		return Options{Inputs: terraform.Inputs{Vars: vars}}
	}
	stray := with("NAME")
	stray.TerraformOutput = "tf.json"
	for _, test := range []struct {
		file, text string
		options    Options
		says       string
	}{
		{"kube.tf", hcl, with("cluster", "key", "spare"), ""},
		{"kube.tf", hcl, with("clustr"), `Did you mean "cluster"?`},
		{"kube.tf", hcl, with("region"), "one of: cluster, key, spare."},
		{"config.yaml", yaml, with("NAME", "TOKEN"), ""},
		{"config.yaml", yaml, with("NAME", "token"), `Did you mean "TOKEN"?`},
		{"config.yaml", yaml, stray, "--tfjson is for KubeOne"},
	} {
		file, found := importText(t, test.file, test.text, test.options)
		said := fmt.Sprint(found)
		if test.says != "" && len(found) == 1 {
			said = found[0].GetMessage() + found[0].GetFix()
		}
		if (file == nil) != (test.says != "") || !strings.Contains(said, test.says) || strings.Contains(said, "a-value") {
			t.Errorf("%s with %v: want %q, got %s%s", test.file, test.options.Vars, test.says, file, said)
		}
	}
}

func TestFunctions(t *testing.T) {
	for _, expression := range []string{
		`lookup({ a = "ok" }, "a")`, `lookup({}, "a", "ok")`, `coalesce(null, "", "ok")`,
		`one(["ok"])`, `replace("oXXk", "/X+/", "")`, `join("", ["o", lower("K")])`, `yamldecode("a: ok").a`, `jsondecode(jsonencode(["ok"]))[0]`,
		`cidrhost(cidrsubnet("10.0.0.0/8", 8, 3), 10) == "10.3.0.10" ? "ok" : "no"`, `element(flatten([["no"], ["ok"]]), sum([1, 2]))`,
		`alltrue([startswith("ab", "a"), length("ab") == 2, index(["a", "b"], "b") == 1]) ? "ok" : "no"`, `base64decode(base64encode("ok"))`,
		`one([{ n = "ok" }][*].n)`, `"%{for c in distinct(["o", "o", "k"])}${c}%{endfor}"`, `try({}.a, "ok")`,
	} {
		if file, found := importText(t, "kube.tf", module("cluster_name = "+expression, ""), Options{}); !strings.Contains(string(file), "\nname: ok\n") {
			t.Errorf("%s: %s%v", expression, file, found)
		}
	}
}

func TestRefusals(t *testing.T) {
	for says, text := range map[string]string{
		"depends on itself":  module("cluster_name = local.a", "locals {\na = local.b\nb = local.a\n}"),
		"function timestamp": module("cluster_name = timestamp()", ""),
		`"absent.yaml"`:      module(`traefik_values = file("absent.yaml")`, ""),
		"not valid HCL":      module("cluster_name = [", ""),
		"no-break space":     module("cluster_name =\u00a0\"a\"", ""),
		"--module":           module("", strings.Replace(module("", ""), `"k"`, `"other"`, 1)),
		"call the kube":      `module "vpc" { source = "example/vpc/aws" }`,
		"not a whole number": strings.Replace(module("", ""), "count = 1", `count = "many"`, 1),
		"no control plane":   strings.Replace(module("", ""), "count = 1", "count = 0", 1),
		"Kubernetes refuses": strings.Replace(module("", ""), "labels = []", `labels = ["a=b c"]`, 1),
		"not an address":     module(`firewall_kube_api_source = ["myipv4"]`, ""),
		"overlaps":           module(`cluster_ipv4_cidr = "10.43.0.0/16"`, ""),
		"line 2 of its text": module(`traefik_values = "a: 1\n  b: 2"`, ""),
	} {
		file, found := importText(t, "kube.tf", text, Options{})
		if file != nil || len(found) != 1 || !strings.Contains(found[0].GetMessage()+found[0].GetFix(), says) {
			t.Errorf("want a refusal saying %q, got %s%v", says, file, found)
		}
	}
}

func TestKubeOnesOutputIsNeverPassedOverInSilence(t *testing.T) {
	manifest, _ := os.ReadFile(filepath.Join(fixture("kubeone"), "kubeone.yaml"))
	data, _ := os.ReadFile(filepath.Join(fixture("kubeone"), "tf.json"))
	output := string(data)
	for says, beside := range map[string]map[string]string{
		"tf.json":                {"tf.json": ""},
		"out.json":               {"out.json": output[:len(output)/2]},
		"Pick one with --tfjson": {"a.json": output, "b.json": output},
		"":                       {"a.json": output, "package.json": "{", "state.json": `{"outputs": ` + output + `}`},
	} {
		dir := t.TempDir()
		for name, text := range beside {
			write(t, filepath.Join(dir, name), text)
		}
		file, found := Import(write(t, filepath.Join(dir, "kubeone.yaml"), string(manifest)), Options{})
		if says == "" && !strings.Contains(string(file), "pool1") {
			t.Errorf("other JSON files got in the way: %s%v", file, found)
		}
		if says != "" && (file != nil || !strings.Contains(fmt.Sprint(found[0].GetFile(), found[0].GetMessage(), found[0].GetFix()), says)) {
			t.Errorf("want a refusal saying %q, got %s%v", says, file, found)
		}
	}
}

func TestRunawayExpressionsAreRefused(t *testing.T) {
	chain := func(first, step string) string {
		text := "locals {\n  v0 = " + first + "\n"
		for i := 1; i <= 60; i++ {
			text += fmt.Sprintf("  v%d = %s\n", i, strings.ReplaceAll(step, "X", fmt.Sprint("local.v", i-1)))
		}
		return module("cluster_name = local.v60", text+"}")
	}
	name := func(expression string) string { return module("cluster_name = "+expression, "") }
	for kind, text := range map[string]string{
		"loops":          name(`length([for a in range(1000) : [for b in range(1000) : [for c in range(1000) : 1]]])`),
		"filtered loops": name(`length([for a in range(1000) : 1 if [for b in range(1000) : 1 if [for c in range(1000) : 1 if false] == []] == []])`),
		"template loops": name(`"%{for a in range(1000)}%{for b in range(1000)}%{for c in range(1000)}%{endfor}%{endfor}%{endfor}"`),
		"caught":         name(`try(length([for a in range(1000) : [for b in range(1000) : 1]]), "x")`),
		"product":        name(`length(setproduct(range(1000), range(1000), range(1000)))`),
		"width":          name(`format("%0999999999d", 1)`),
		"indent":         name(`indent(2000000000, "a\nb")`),
		"exponent":       name(`1e999999999`),
		"brackets":       name(strings.Repeat("(", 200_000) + "1" + strings.Repeat(")", 200_000)),
		"negations":      name(strings.Repeat("!", 500_000) + "true"),
		"doubled text":   chain(`"ab"`, `"${X}${X}"`),
		"doubled list":   chain(`[1]`, `[X, X]`),
		"squared number": chain(`10`, `X * X`),
		"own template":   name(`templatefile("kube.tf", {})`) + `# ${templatefile("kube.tf", {})}${templatefile("kube.tf", {})}`,
	} {
		t.Run(kind, func(t *testing.T) {
			if file, found := importText(t, "kube.tf", text, Options{}); file != nil || !found.Has(finding.ImportRunaway) {
				t.Errorf("got %.300v", found)
			}
		})
	}
}

func fuzz(f *testing.F, name, pattern string) {
	seeds, _ := filepath.Glob(fixture(pattern))
	for _, seed := range seeds {
		data, err := os.ReadFile(seed)
		if err != nil {
			f.Fatal(err)
		}
		f.Add(string(data))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		file, found := Import(write(t, filepath.Join(dir, name), text), Options{})
		if (file == nil) != found.HasError() {
			t.Fatalf("file %q with findings %v", file, found)
		}
		if _, mistakes := config.Parse("cluster.yaml", file); file != nil && mistakes.HasError() {
			t.Errorf("the result is not valid: %v", mistakes)
		}
	})
}

func FuzzKubeHetzner(f *testing.F) { fuzz(f, "kube.tf", "kh-*/*.tf") }
func FuzzHetznerK3s(f *testing.F)  { fuzz(f, "config.yaml", "hk-*/config.yaml") }
func FuzzKubeOne(f *testing.F)     { fuzz(f, "kubeone.yaml", "kubeone*/kubeone.yaml") }
