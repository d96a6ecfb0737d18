package spec

import (
	"bytes"
	"encoding/json"
)

// WithoutKey returns a marshalled spec with a key removed wherever it stands.
func WithoutKey(data json.RawMessage, key string) (json.RawMessage, error) {
	var err error
	switch {
	case bytes.HasPrefix(data, []byte("{")):
		var fields map[string]json.RawMessage
		err = json.Unmarshal(data, &fields)
		delete(fields, key)
		for name := range fields {
			if err == nil {
				fields[name], err = WithoutKey(fields[name], key)
			}
		}
		if err == nil {
			return json.Marshal(fields)
		}
	case bytes.HasPrefix(data, []byte("[")):
		var items []json.RawMessage
		err = json.Unmarshal(data, &items)
		for i := 0; i < len(items) && err == nil; i++ {
			items[i], err = WithoutKey(items[i], key)
		}
		if err == nil {
			return json.Marshal(items)
		}
	}
	return data, err
}
