package layering

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"strings"
	"testing"
)

// While a format is at version 1, no sample can show that its reader demands the
// newest. So each reader must ask version.Format, which is tested with later ones.
func TestNoReaderDemandsTheNewestFormat(t *testing.T) {
	for folder, newest := range map[string]string{
		"agent/internal/state":                   "Format",
		"controller/internal/adapter/archive":    "Format",
		"controller/internal/operator/home":      "format",
		"controller/internal/adapter/kubeclient": "inventoryFormat",
		"controller/internal/operator/savedplan": "format",
		"controller/internal/model/record":       "Format",
		"controller/internal/model/spec":         "Version",
		"proto/layout":                           "BootFormat",
	} {
		paths, _ := filepath.Glob(filepath.Join("../..", folder, "*.go")) // The pattern is sound.
		files, asks := token.NewFileSet(), false
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			for node := range ast.Preorder(file) {
				switch node := node.(type) {
				case *ast.KeyValueExpr:
					asks = asks || mentions(node.Key, "Newest") && mentions(node.Value, newest)
				case *ast.BinaryExpr:
					if (node.Op == token.EQL || node.Op == token.NEQ) && mentions(node, newest) {
						t.Errorf("%s compares with %s, which refuses older data once that is raised; use version.Format", files.Position(node.Pos()), newest)
					}
				}
			}
		}
		if !asks {
			t.Errorf("%s does not give %s to a version.Format", folder, newest)
		}
	}
}

// mentions reports whether an expression uses a name, other than as a field or method.
func mentions(expression ast.Expr, name string) (found bool) {
	ast.Inspect(expression, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			found = found || mentions(selector.X, name)
			return false
		}
		if ident, ok := node.(*ast.Ident); ok && ident.Name == name {
			found = true
		}
		return true
	})
	return found
}
