package nodespec

import (
	"maps"
	"slices"

	yaml "go.yaml.in/yaml/v2"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// entry is one key of a config, with the lines that it has in the config's YAML.
type entry struct {
	key   string
	value spec.K3sValue
	text  string
}

type entries []entry

func (all entries) find(key string, value spec.K3sValue) (entry, bool) {
	for _, e := range all {
		if e.key == key && e.value.List == value.List && slices.Equal(e.value.Items, value.Items) {
			return e, true
		}
	}
	return entry{}, false
}

// yamlFrom is yaml, and encodes only the keys that are in neither the pool's entries nor the
// node's earlier ones: the encoder costs more than all the rest of a state. It also returns the node's own.
func (c config) yamlFrom(pool, earlier entries) (text []byte, own entries) {
	text = []byte(header)
	for _, key := range slices.Sorted(maps.Keys(c)) {
		e, known := pool.find(key, c[key])
		if !known {
			if e, known = earlier.find(key, c[key]); !known {
				e = entry{key, c[key], string(marshal(yaml.MapSlice{{Key: key, Value: c[key].Native()}})[len(header):])}
			}
			own = append(own, e)
		}
		text = append(text, e.text...)
	}
	return text, own
}
