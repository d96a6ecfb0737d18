package layering

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const messages = module + "proto/hkctl/v1"

// scenes makes up records for tests, so it is free to change any part.
const scenes = "controller/internal/adapter/clusterstate/clustertest"

// owners names the one package that may change each of these parts of the record.
var owners = map[string]string{
	"NodeRecord": "controller/internal/model/node",
	"Slot":       "controller/internal/model/node",
	"Rollout":    "controller/internal/model/taskqueue",
}

// holders are the record's own fields that hold those parts.
var holders = map[string]string{"Nodes": "NodeRecord", "EarlyNodes": "NodeRecord", "LastIndex": "NodeRecord", "Slots": "Slot", "Rollout": "Rollout"}

// lifeFields of a node's record are read only by its owner, which gives them their meaning.
var lifeFields = []string{"JoinedAt", "Hold", "Retiring", "Gone", "Detached", "Readmit", "Voting", "DeadSince"}

// mutators change the map, slice or message that is their first argument.
var mutators = regexp.MustCompile(`^(delete|clear|copy|(maps|slices)\.(Delete|Copy|Insert|Sort$|SortFunc|SortStableFunc|Reverse|Compact|Replace)\w*|proto\.(Merge|Reset))$`)

type ownerCheck struct {
	files    *token.FileSet
	importer types.Importer
}

func newOwnerCheck(packages []listed) ownerCheck {
	exports := map[string]string{}
	for _, p := range packages {
		exports[p.ImportPath] = p.Export
	}
	files := token.NewFileSet()
	return ownerCheck{files, importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })}
}

// trespasses returns where a package's files touch what another package owns.
func (c ownerCheck) trespasses(t *testing.T, folder string, syntax []*ast.File) (found []string) {
	t.Helper()
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Selections: map[*ast.SelectorExpr]*types.Selection{}}
	if _, err := (&types.Config{Importer: c.importer}).Check(module+folder, c.files, syntax, info); err != nil {
		t.Fatal(err)
	}
	note := func(at ast.Node, verb, part string) {
		if owner := owners[part]; owner != "" && owner != folder {
			found = append(found, fmt.Sprintf("%s %s a %s, which only %s may", c.files.Position(at.Pos()), verb, part, owner))
		}
	}
	changes := func(targets ...ast.Expr) {
		for _, target := range targets {
			note(target, "changes", partOf(info, target))
		}
	}
	for _, file := range syntax {
		for n := range ast.Preorder(file) {
			switch n := n.(type) {
			case *ast.AssignStmt:
				changes(n.Lhs...)
			case *ast.IncDecStmt:
				changes(n.X)
			case *ast.UnaryExpr:
				if n.Op == token.AND {
					changes(n.X)
				}
			case *ast.CallExpr:
				if mutators.MatchString(types.ExprString(n.Fun)) {
					note(n, "changes", cmp.Or(partOf(info, n.Args[0]), messageName(info.TypeOf(n.Args[0]))))
				}
			case *ast.CompositeLit:
				note(n, "makes", messageName(info.TypeOf(n)))
			case *ast.SelectorExpr:
				if messageName(info.TypeOf(n.X)) == "NodeRecord" && slices.Contains(lifeFields, strings.TrimPrefix(n.Sel.Name, "Get")) {
					note(n, "reads "+n.Sel.Name+" of", "NodeRecord")
				}
			}
		}
	}
	return found
}

// partOf returns the owned part of the record that an expression reaches into, or "".
func partOf(info *types.Info, e ast.Expr) string {
	switch e := ast.Unparen(e).(type) {
	case *ast.IndexExpr:
		return partOf(info, e.X)
	case *ast.CallExpr:
		return partOf(info, e.Fun)
	case *ast.StarExpr:
		return cmp.Or(messageName(info.TypeOf(e.X)), partOf(info, e.X))
	case *ast.SelectorExpr:
		// The member's own message, since the record is also reached through what embeds it.
		field := strings.TrimPrefix(e.Sel.Name, "Get")
		if selected := info.Selections[e]; selected != nil && holders[field] != "" && isRecords(selected) {
			return holders[field]
		}
		if name := messageName(info.TypeOf(e.X)); owners[name] != "" {
			return name
		}
		return partOf(info, e.X)
	}
	return ""
}

// isRecords reports whether a selection is a field or method of the record.
func isRecords(selected *types.Selection) bool {
	member := selected.Obj()
	if member.Pkg() == nil || member.Pkg().Path() != messages {
		return false
	}
	own, _, _ := types.LookupFieldOrMethod(member.Pkg().Scope().Lookup("Record").Type(), true, member.Pkg(), member.Name())
	return own == member
}

// messageName returns the name of a protobuf message of ours, or "".
func messageName(t types.Type) string {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	if named, ok := t.(*types.Named); ok && named.Obj().Pkg() != nil && named.Obj().Pkg().Path() == messages {
		return named.Obj().Name()
	}
	return ""
}

func TestOnlyItsOwnerChangesANodeOrTheRollout(t *testing.T) {
	packages := list(t, "-export", "-deps", module+"controller/...")
	check, checked := newOwnerCheck(packages), 0
	for _, p := range packages {
		if !under(p.folder(), "controller") || p.folder() == scenes || !slices.Contains(p.Deps, messages) {
			continue
		}
		var syntax []*ast.File
		for _, name := range p.GoFiles {
			file, err := parser.ParseFile(check.files, filepath.Join(p.Dir, name), nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			syntax = append(syntax, file)
		}
		for _, trespass := range check.trespasses(t, p.folder(), syntax) {
			t.Error(trespass)
		}
		checked++
	}
	if checked == 0 {
		t.Error("no package was checked")
	}

	for _, statement := range []string{
		"n.Revision = 2", "n.Revision++", "n.GetServer().Volumes = nil", "n.Operations[0] = nil", "_ = &n.Revision", "*n = *n", "_ = n.GetGone()", "_ = n.Hold",
		`r.Nodes["a"] = n`, `delete(r.GetNodes(), "a")`, `r.GetNodes()["a"].Revision = 2`, "embeds.Nodes = nil", "_ = &v1.NodeRecord{}",
		"r.Rollout = nil", "r.GetRollout().Paused = true", "r.Rollout.Tasks[0].Step = 2",
	} {
		source := fmt.Sprintf("package p; import v1 %q; func f(r *v1.Record, n *v1.NodeRecord, embeds struct{ *v1.Record }) { %s }", messages, statement)
		file, err := parser.ParseFile(check.files, "p.go", source, 0)
		if err != nil {
			t.Fatal(err)
		}
		if len(check.trespasses(t, "controller/internal/workflow/p", []*ast.File{file})) == 0 {
			t.Errorf("the check misses %s", statement)
		}
	}
}
