package finding

import (
	"flag"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

//go:generate go test . -run TestManualListsEveryKind -update

var update = flag.Bool("update", false, "rewrite the tables in the manual")

const (
	manualPath = "../../../../docs/troubleshooting.md"
	// Everything after this line is generated.
	marker = "<!-- Generated from controller/internal/model/finding by `go generate`. -->\n"
)

var areas = []Area{AreaFile, AreaImport, AreaCommand, AreaHetzner, AreaNode, AreaK3s, AreaKubernetes, AreaController}

func tables() string {
	var out strings.Builder
	cell := strings.NewReplacer("|", `\|`, "<", `\<`).Replace
	for _, area := range areas {
		fmt.Fprintf(&out, "\n### %s\n\n| Code | Cause | Fix |\n|---|---|---|\n", area)
		for _, kind := range Kinds() {
			if kind.Area != area {
				continue
			}
			note := ""
			if kind.Warning {
				note = " (warning)"
			}
			fmt.Fprintf(&out, "| `%s`%s | %s | %s |\n", kind.Code, note, cell(kind.Cause), cell(kind.Fix))
		}
	}
	return out.String()
}

func TestManualListsEveryKind(t *testing.T) {
	manual, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	written, generated, found := strings.Cut(string(manual), marker)
	switch {
	case !found:
		t.Fatalf("%s lacks the line %q", manualPath, marker)
	case *update:
		if err := os.WriteFile(manualPath, []byte(written+marker+tables()), 0o644); err != nil {
			t.Fatal(err)
		}
	case generated != tables():
		t.Errorf("%s is out of date; run make generate", manualPath)
	}
}

func TestEveryKindIsCompleteAndItsCodeUnique(t *testing.T) {
	seen := map[string]bool{}
	for _, kind := range Kinds() {
		if !regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`).MatchString(kind.Code) || seen[kind.Code] {
			t.Errorf("the code %q is malformed, or used twice", kind.Code)
		}
		if seen[kind.Code] = true; kind.Cause == "" || kind.Fix == "" || !strings.Contains(tables(), "`"+kind.Code+"`") {
			t.Errorf("%s lacks a cause, a fix or an area that the manual has", kind.Code)
		}
	}
}
