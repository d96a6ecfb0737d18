package spec

import (
	"bytes"
	"encoding/json"
)

// WithoutKey returns a marshalled spec with a key removed wherever it stands, for a controller that does not know it.
func WithoutKey(data json.RawMessage, key string) (json.RawMessage, error) {
	return withoutKey(data, "", key)
}

func withoutKey(data json.RawMessage, parent, key string) (json.RawMessage, error) {
	var err error
	switch {
	case bytes.HasPrefix(data, []byte("{")):
		var fields map[string]json.RawMessage
		err = json.Unmarshal(data, &fields)
		// Every release knows a pool's count.
		if key != "count" || parent == "nat" {
			delete(fields, key)
		}
		for name := range fields {
			if err == nil {
				fields[name], err = withoutKey(fields[name], name, key)
			}
		}
		if err == nil {
			return json.Marshal(fields)
		}
	case bytes.HasPrefix(data, []byte("[")):
		var items []json.RawMessage
		err = json.Unmarshal(data, &items)
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = withoutKey(items[i], parent, key)
		}
		if err == nil {
			return json.Marshal(items)
		}
	}
	return data, err
}
