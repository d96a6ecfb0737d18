package terraform

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"
)

var secretName = regexp.MustCompile(`(?i)(token|password|passwd|passphrase|secret|(secret|access|api|auth|private)_?key(_id)?)$|^random_password\.`)

func (f *Folder) isSecret(path []string) bool {
	if block := f.variables[path[len(path)-1]]; path[0] == "var" && block != nil {
		if marked := block.Body.Attributes["sensitive"]; marked != nil && !isFalse(marked) {
			return true
		}
	}
	return secretName.MatchString(strings.Join(path, "."))
}

func (r *run) remember(name string, v cty.Value) {
	switch {
	case !v.IsKnown() || v.IsNull():
	case v.Type() == cty.String && r.secrets[v.AsString()] == "":
		r.secrets[v.AsString()] = name
	case v.Type().IsObjectType() || v.Type().IsMapType():
		fields := v.AsValueMap()
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			if secretName.MatchString(strings.ReplaceAll(key, "-", "_")) {
				r.remember(name+"_"+key, fields[key])
			}
		}
	}
}
