package nodespec

import (
	"bytes"
	"maps"
	"slices"

	yaml "go.yaml.in/yaml/v2"
)

// ordered is a map that is written the same way every time. The library's own order of keys is
// circular for some, such as r2, r10 and r1b, and a text that varied would restart k3s.
type ordered[V registryMirror | registryConfig | string] map[string]V

// MarshalYAML keeps the library's order wherever that is sound, since running nodes' restart keys rest on it.
func (m ordered[V]) MarshalYAML() (any, error) {
	var items yaml.MapSlice
	for _, key := range slices.SortedStableFunc(slices.Values(slices.Sorted(maps.Keys(m))), libraryOrder) {
		items = append(items, yaml.MapItem{Key: key, Value: m[key]})
	}
	return items, nil
}

// libraryOrder asks the library which of two keys it writes first.
func libraryOrder(a, b string) int {
	pair, _ := yaml.Marshal(map[string]bool{a: true, b: false}) // Strings always have a YAML form.
	if bytes.HasSuffix(pair, []byte("false\n")) {
		return -1
	}
	return 1
}
