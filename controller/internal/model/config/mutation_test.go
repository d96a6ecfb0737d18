package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// loadAsCommandsDo takes a file through all that validate, render, plan and config export call.
func loadAsCommandsDo(t *testing.T, path string, data []byte) finding.List {
	t.Helper()
	defer func() {
		if cause := recover(); cause != nil {
			t.Fatalf("%v\n%s\n%s", cause, data, debug.Stack())
		}
	}()
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	c, found := Load(path)
	if (c == nil) != found.HasError() {
		t.Fatalf("cluster %v with findings %v", c, found)
	}
	for _, f := range found {
		if f.GetFix() == "" || f.GetPath() != "" && f.GetLine() == 0 || strings.ContainsFunc(f.GetMessage()+f.GetFix()+f.GetPath(), unicode.IsControl) {
			t.Errorf("a finding has no fix or no line, or has control characters: %v\n%s", f, data)
		}
	}
	if c == nil {
		_, _ = Name(path)
		return found
	}
	if _, err := catalogue.Render(c, catalogue.Facts{}); err != nil {
		t.Errorf("render: %v\n%s", err, data)
	}
	if Resolve(c, path, func(string) (string, bool) { return "a secret", true }).HasError() {
		return found
	}
	if _, err := spec.Unmarshal([]byte(stored(t, c))); err != nil {
		t.Errorf("stored: %v\n%s", err, data)
	}
	if _, found := Parse("again.yaml", Export(c)); found.HasError() {
		t.Errorf("the export is refused: %v\n%s", found, data)
	}
	return found
}

// schemaNode is as much of JSON Schema as it takes to find every setting.
type schemaNode struct {
	Ref         string `json:"$ref"`
	Type        []string
	AllOf       []*schemaNode
	Enum        []json.RawMessage
	Items       *schemaNode
	Required    []string
	Properties  map[string]*schemaNode
	Additional  json.RawMessage `json:"additionalProperties"`
	Definitions map[string]*schemaNode
}

// valueMark stands where a setting's value goes. Each level starts a line, so that a finding's line can be checked.
const valueMark = "VALUE"

// requiredKeys gives values with which the rest of a file is valid.
func requiredKeys(parent string) map[string]string {
	values := map[string]string{
		"version": "1.2.3", "name": "a", "type": "cx23", "max": "2", "size": "10G", "mount": "/var/data", "path": "/etc/a", "cidrs": "[0.0.0.0/0]",
		"issuer_url": "https://id.example.com", "client_id": "a", "repo": "https://example.com", "start": "'01:00'", "end": "'02:00'",
		"endpoint": "s3.example.com", "bucket": "bucket", "access_key": "a", "secret_key": "b", "control_planes": "[{name: cp, type: cx23, location: fsn1}]",
	}
	if parent == "" {
		values["version"] = "1"
	}
	return values
}

// eachSetting visits every place of the schema with a file that has valueMark there.
func eachSetting(root, s *schemaNode, path, file string, visit func(s *schemaNode, path, file string)) {
	if len(s.AllOf) > 0 {
		s = root.Definitions[strings.TrimPrefix(s.AllOf[0].Ref, "#/definitions/")]
	}
	if path != "" {
		visit(s, path, file)
	}
	within := func(text string) string { return strings.Replace(file, valueMark, text, 1) }
	if s.Items != nil {
		eachSetting(root, s.Items, path+"[0]", within("[\n "+valueMark+"]"), visit)
	}
	var item *schemaNode
	if json.Unmarshal(s.Additional, &item) == nil && item != nil {
		eachSetting(root, item, path+".a.b", within("{\n a.b: "+valueMark+"}"), visit)
	}
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		others := ""
		for _, required := range s.Required {
			if required != key {
				others += required + ": " + cmp.Or(requiredKeys(path)[required], "a") + ", "
			}
		}
		if s.Properties["locations"] != nil && !strings.HasPrefix(key, "location") {
			others += "location: fsn1, "
		}
		eachSetting(root, s.Properties[key], strings.TrimPrefix(path+"."+key, "."), within("{"+others+"\n "+key+": "+valueMark+"}"), visit)
	}
}

func TestEverySettingSurvivesWrongValues(t *testing.T) {
	var root schemaNode
	if err := json.Unmarshal(Schema(), &root); err != nil {
		t.Fatal(err)
	}
	wrong := []string{`""`, "null", "-1", "0", "2147483647", "99999999999999999999", ".nan", "true", "a=b", `"\e[2J\n"`, `"::/0"`, "[]", "[null]", "[[a]]", "{}", "{no_such_key: [{}]}"}
	file, settings := filepath.Join(t.TempDir(), "cluster.yaml"), 0
	eachSetting(&root, &root, "", valueMark, func(s *schemaNode, path, text string) {
		// The short tier takes one of the places that share their keys.
		repeats := strings.HasPrefix(path, "control_planes[0].") || strings.HasPrefix(path, "workers[0].node.") ||
			strings.HasPrefix(path, "addons.") && strings.Count(path, ".") > 1 && !strings.Contains(path, "traefik")
		if settings++; repeats && os.Getenv("HKCTL_TEST_LONG") == "" {
			return
		}
		takes := func(kind string) bool { return slices.Contains(s.Type, kind) }
		mustFail := map[string]bool{
			"[[a]]": true, "{no_such_key: [{}]}": !strings.HasSuffix(path, "values") && s.Properties == nil && len(s.Additional) == 0 || s.Properties != nil,
			"a=b": !takes("string"), "[]": !takes("array"), "{}": !takes("object"), "99999999999999999999": takes("integer"), "-1": takes("integer"),
		}
		for _, value := range wrong {
			found := loadAsCommandsDo(t, file, []byte(strings.Replace(text, valueMark, value, 1)))
			if mustFail[value] && !found.HasError() {
				t.Errorf("%s: %s is accepted", path, value)
			}
			line := uint32(strings.Count(text, "\n") + 1)
			if s.Type != nil && !takes("null") && !takes("object") {
				line-- // A secret's reference is reported as a whole.
			}
			if value == "[[a]]" && !slices.ContainsFunc(found, func(f *hkctlv1.Finding) bool { return f.GetLine() == line && f.GetPath() != "" }) {
				t.Errorf("%s: %s has no finding on line %d in %v", path, value, line, found)
			}
		}
	})
	if settings < 300 {
		t.Errorf("only %d settings were found", settings)
	}
}

func TestMistypedTaintsAreNamed(t *testing.T) {
	for _, taint := range []string{"a=b", "a=b:noschedule", "", ":NoSchedule", "a=b=c:NoSchedule", "a:NoSchedule:NoSchedule"} {
		found := loadAsCommandsDo(t, filepath.Join(t.TempDir(), "cluster.yaml"), fmt.Appendf(nil, "%s    taints: [%q]\n", worker, taint))
		if len(found) != 1 || !found.Has(finding.FileTaint) || found[0].GetLine() != 9 {
			t.Errorf("%q: got %v", taint, found)
		}
	}
}

func FuzzLoad(f *testing.F) {
	overlay := "resources: [map.yaml]\nnamePrefix: a-\npatches: [{patch: '[{op: add, path: /data, value: {}}]', target: {kind: ConfigMap}}]\n"
	for _, seed := range []string{minimal + "manifests: [m]\n", everything(f), string(Template()), worker + "    labels: &a {<<: *a}\n"} {
		f.Add([]byte(seed), []byte(overlay))
	}
	for _, m := range conflicts() {
		f.Add([]byte(m.file), []byte(overlay))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, cluster, kustomization []byte) {
		if err := errors.Join(
			os.MkdirAll(filepath.Join(dir, "m"), 0o755), os.WriteFile(filepath.Join(dir, "app.key"), []byte("key"), 0o600),
			os.WriteFile(filepath.Join(dir, "m/kustomization.yaml"), kustomization, 0o600), os.WriteFile(filepath.Join(dir, "m/map.yaml"), []byte(configMap("a")), 0o600),
		); err != nil {
			t.Fatal(err)
		}
		loadAsCommandsDo(t, filepath.Join(dir, "cluster.yaml"), cluster)
	})
}
