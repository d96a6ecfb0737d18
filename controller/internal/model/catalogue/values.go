package catalogue

import (
	"maps"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// values is untyped because each chart defines its own shape, and users add to it.
type values = map[string]any

// merge lays over onto a copy of base. Objects merge and all else replaces. A
// null stays, so that Helm also drops the chart's own default.
func merge(base, over values) values {
	result := make(values, len(base)+len(over))
	maps.Copy(result, base)
	for key, value := range over {
		if nested, ok := value.(values); ok {
			below, _ := result[key].(values)
			value = merge(below, nested)
		}
		result[key] = value
	}
	return result
}

func withSecrets(base values, secrets spec.SecretValues) values {
	if len(secrets) == 0 {
		return base
	}
	over := values{}
	for _, path := range slices.Sorted(maps.Keys(secrets)) {
		keys, tree := splitPath(path), over
		for _, key := range keys[:len(keys)-1] {
			if _, nested := tree[key].(values); !nested {
				tree[key] = values{}
			}
			tree = tree[key].(values)
		}
		tree[keys[len(keys)-1]] = secrets[path].Reveal()
	}
	return merge(base, over)
}

// setAt returns a copy of the tree with a value at a dotted path.
func setAt(tree values, path string, value any) values {
	for _, key := range slices.Backward(splitPath(path)) {
		value = values{key: value}
	}
	return merge(tree, value.(values))
}

// appendAt returns a copy of the tree with more items in a list. What is no list is left for the chart to refuse.
func appendAt(tree values, path string, items ...any) values {
	var list []any
	if convert(lookup(tree, path), &list) != nil {
		return tree
	}
	return setAt(tree, path, append(list, items...))
}

// splitPath splits at dots. As in helm --set, a backslash keeps a dot in its key.
func splitPath(path string) []string {
	const escapedDot = "\x00"
	keys := strings.Split(strings.ReplaceAll(path, `\.`, escapedDot), ".")
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(key, escapedDot, ".")
	}
	return keys
}

// lookup returns the value at a dotted path, or nil.
func lookup(tree values, path string) any {
	var value any = tree
	for _, key := range splitPath(path) {
		nested, _ := value.(values)
		value = nested[key]
	}
	return value
}

func texts[T interface{ String() string }](items []T) []string {
	all := make([]string, len(items))
	for i, item := range items {
		all[i] = item.String()
	}
	return all
}
