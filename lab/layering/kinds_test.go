package layering

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// asksKind matches a question about the kind of a node's machine, and an import of one kind's adapter.
var asksKind = regexp.MustCompile(`\b(IsExternal|GetExternal)\b|adapter/(cloudservers|externalmachines)"`)

func TestNoWorkflowAsksWhichKindOfMachineANodeHas(t *testing.T) {
	for _, p := range list(t, module+string(workflow)+"/...", module+string(server)+"/change") {
		for _, name := range p.GoFiles {
			source, err := os.ReadFile(filepath.Join(p.Dir, name))
			if err != nil {
				t.Fatal(err)
			}
			if asked := asksKind.Find(source); asked != nil {
				t.Errorf("%s/%s has %s; put what differs behind node.Machines, or ask model/node what follows from the kind", p.folder(), name, asked)
			}
		}
	}
}
