package setting

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
)

var variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)\}|\$([A-Za-z_]\w*)`)

// Declare notes names that the user may give a value, beside each $NAME in the tree.
func (s *Source) Declare(names ...string) { s.declared = append(s.declared, names...) }

// Var returns the value that the user gave a name, if any.
func (s *Source) Var(name string) string {
	s.Declare(name)
	return s.Vars[name]
}

// Variables lists, in order, every name that the user may give a value.
func (s *Source) Variables() []string {
	names := slices.Clone(s.declared)
	if s.Vars != nil { // In Terraform, $NAME is mere text.
		names = append(names, variablesIn(s.Tree)...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func variablesIn(n *yamldoc.Node) []string {
	var names []string
	for _, reference := range variable.FindAllString(n.Text, -1) {
		names = append(names, strings.Trim(reference, "${}"))
	}
	for _, item := range n.Items {
		names = append(names, variablesIn(item)...)
	}
	for _, f := range n.Fields {
		names = append(names, variablesIn(f.Value)...)
	}
	return names
}
