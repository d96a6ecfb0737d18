package config

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// minimal has four lines, so what a test adds starts on line 5.
const minimal = "version: 1\nname: prod\ncontrol_planes:\n  - {name: cp, type: cx23, location: fsn1}\n"

// worker opens a pool whose next key is on line 9.
const worker = minimal + "workers:\n  - name: w\n    type: cx23\n    location: fsn1\n"

func mustParse(t testing.TB, text string) *spec.Cluster {
	t.Helper()
	c, found := Parse("cluster.yaml", []byte(text))
	if len(found) > 0 {
		t.Fatalf("findings: %v\n%s", found, text)
	}
	return c
}

func stored(t testing.TB, c *spec.Cluster) string {
	t.Helper()
	data, err := spec.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func everything(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile("testdata/everything.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func utf16Text(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	clean := everything(t)
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	want := stored(t, mustParse(t, clean))
	for name, text := range map[string]string{
		"BOM":                 "\ufeff" + clean,
		"CRLF":                crlf,
		"CR":                  strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":              utf16Text(binary.LittleEndian, "\ufeff"+crlf),
		"UTF-16 with no mark": utf16Text(binary.BigEndian, clean),
		"document markers":    "# Ours\n---\n" + clean + "...\n---\n",
		"no final newline":    strings.TrimSpace(clean),
		"Latin-1 comment":     "# Gr\xfc\xdfe\n" + clean,
		"tab on a blank line": strings.Replace(clean, "workers:", "\t\nworkers:", 1),
		"indented":            "  " + strings.ReplaceAll(clean, "\n", "\n  "),
		"quoted numbers":      strings.NewReplacer("count: 3", `count: "3"`, "version: 1\n", "version: '1'\n").Replace(clean),
		"unquoted text":       strings.NewReplacer(`"587"`, "587", `"1.10"`, "1.10", `"0640"`, "0640", `"true"`, "true", `: "",`, ": ,").Replace(clean),
		"upper case":          strings.NewReplacer("cx23", "CX23", "fsn1", "FSN1", "cilium", "Cilium", "tcp", "TCP").Replace(clean),
		"yes and no":          strings.NewReplacer(": true", ": yes", ": false", ": No").Replace(clean),
		"dashes on flags":     strings.ReplaceAll(clean, "[max-pods", "[--max-pods"),
		"anchors": "x-small: &small {type: cx23, location: fsn1, count: 9}\n" +
			strings.Replace(clean, "{name: spare, type: cx23, location: fsn1,", "{<<: *small, name: spare,", 1),
	} {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(want, stored(t, mustParse(t, text))); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestJSONMayEscapeAnEmoji(t *testing.T) {
	c := mustParse(t, `{"version": 1, "name": "a", "control_planes": [{"name": "cp", "type": "cx23", "location": "fsn1",
  "annotations": {"note": "\ud83d\udd27 \\ud83d"}}]}`)
	if got := c.ControlPlanes[0].Annotations["note"]; got != "\U0001f527 \\ud83d" {
		t.Errorf("got %q", got)
	}
}

func TestKeysWithNoValueHaveTheirDefaults(t *testing.T) {
	got := mustParse(t, minimal+"workers:\nnetwork:\nk3s:\n  version:\nfirewall:\n  rules:\naddons:\n")
	if diff := cmp.Diff(stored(t, mustParse(t, minimal)), stored(t, got)); diff != "" {
		t.Error(diff)
	}
	if got.ControlPlanes[0].Count != 1 || got.Network.ClusterDNS.String() != "10.43.0.10" {
		t.Errorf("count %d, DNS %s", got.ControlPlanes[0].Count, got.Network.ClusterDNS)
	}
}

func TestLabelsKeepTheirSpelling(t *testing.T) {
	c := mustParse(t, worker+"    labels: {a: 1.10, b: 007, c: no, d: 1e3, e: 0x1F, f: True, g: null, h: ~, i: 2024-01-02}\n")
	want := spec.Labels{"a": "1.10", "b": "007", "c": "no", "d": "1e3", "e": "0x1F", "f": "True", "g": "null", "h": "", "i": "2024-01-02"}
	if diff := cmp.Diff(want, c.Workers[0].Labels); diff != "" {
		t.Error(diff)
	}
}

func TestHelmValuesAreTypedAsHelmWould(t *testing.T) {
	c := mustParse(t, minimal+"addons:\n  traefik:\n    values: {n: 2, q: '2', b: yes, f: 0.5, tag: 1.10, mode: 0644, big: 12345678901234567890}\n")
	want := spec.Values{"n": 2.0, "q": "2", "b": true, "f": 0.5, "tag": "1.10", "mode": 420.0, "big": "12345678901234567890"}
	if diff := cmp.Diff(want, c.Addons[spec.AddonTraefik].Values); diff != "" {
		t.Error(diff)
	}
}

func TestEveryMistakeIsReportedAtOnce(t *testing.T) {
	_, found := Parse("my.yaml", []byte(`version: 1
name: Prod
control_planes:
  - {name: cp, type: cx23, locaton: fsn1, count: three}
workers:
  - name: big_pool
    type: cx23
    type: cx33
    location: fsn1
    labels:
      ok: fine
      bad: has space
network: {pod_cidr: 10.0.0.0/16}
`))
	var got []string
	for _, f := range found {
		got = append(got, fmt.Sprint(f.GetFile(), ":", f.GetLine(), " ", f.GetCode(), " ", f.GetPath()))
	}
	want := []string{
		"my.yaml:2 name-invalid name",
		"my.yaml:4 key-unknown control_planes[0].locaton",
		"my.yaml:4 value-invalid control_planes[0].count",
		"my.yaml:6 name-invalid workers[0].name",
		"my.yaml:8 key-duplicate workers[0].type",
		"my.yaml:12 label-invalid workers[0].labels",
		"my.yaml:13 range-invalid network.pod_cidr",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHostileFilesAreRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	merges := "m0: &m0 {k: v}\n"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
		merges += fmt.Sprintf("m%d: &m%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*m%d, ", i-1), 9))
	}
	for name, text := range map[string]string{
		"size":          minimal + strings.Repeat("# padding\n", 110_000),
		"nesting":       minimal + "a: " + strings.Repeat("[", 100) + strings.Repeat("]", 100),
		"deep nesting":  minimal + "a: " + strings.Repeat("[", 500_000),
		"aliases":       minimal + bomb,
		"merges":        minimal + merges,
		"one long text": minimal + "a: &a " + strings.Repeat("x", 500_000) + "\nb: [" + strings.Repeat("*a, ", 1000) + "]",
	} {
		if c, found := Parse("cluster.yaml", []byte(text)); c != nil || !found.Has(finding.FileTooLarge) {
			t.Errorf("%s: got %.300v", name, found)
		}
	}
}

func TestNameSurvivesOtherMistakes(t *testing.T) {
	dir := writeFiles(t, map[string]string{"a.yaml": minimal + "bogus: 1\n", "b.yaml": strings.Replace(minimal, "prod", "a,b", 1)})
	if name, err := Name(filepath.Join(dir, "a.yaml")); name != "prod" || err != nil {
		t.Errorf("got %q, %v", name, err)
	}
	if _, err := Name(filepath.Join(dir, "b.yaml")); !finding.In(err).Has(finding.FileName) {
		t.Errorf("an invalid name gave %v", err)
	}
	if _, err := Name(filepath.Join(dir, "absent.yaml")); !finding.In(err).Has(finding.FileUnreadable) {
		t.Errorf("a missing file gave %v", err)
	}
}

func BenchmarkParse(b *testing.B) {
	text := everything(b)
	for b.Loop() {
		mustParse(b, text)
	}
}

func TestUTF16ThatIsCutShortIsRefused(t *testing.T) {
	text := utf16Text(binary.LittleEndian, "\ufeff"+minimal)
	if _, found := Parse("cluster.yaml", []byte(text[:len(text)-1])); !found.Has(finding.FileUnreadable) {
		t.Errorf("got %v, want %s", found, finding.FileUnreadable.Code)
	}
}
