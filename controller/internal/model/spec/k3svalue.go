package spec

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// K3sConfig holds keys of k3s's config.yaml.
type K3sConfig map[string]K3sValue

// K3sValue is one value or a list. k3s turns each item into --key=item, so text loses nothing.
type K3sValue struct {
	Items []string
	List  bool
}

// K3sText is a single value.
func K3sText(text string) K3sValue { return K3sValue{Items: []string{text}} }

// K3sList is a list of values.
func K3sList(items ...string) K3sValue { return K3sValue{Items: items, List: true} }

// Native is the value for a YAML or JSON writer: a []string, a string, or a bool or
// int where that has the very same spelling.
func (v K3sValue) Native() any {
	if v.List || len(v.Items) != 1 {
		return append([]string{}, v.Items...)
	}
	text := v.Items[0]
	if text == "true" || text == "false" {
		return text == "true"
	}
	if n, err := strconv.ParseInt(text, 10, 32); err == nil && strconv.FormatInt(n, 10) == text {
		return int(n)
	}
	return text
}

// MarshalJSON implements json.Marshaler.
func (v K3sValue) MarshalJSON() ([]byte, error) { return json.Marshal(v.Native()) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *K3sValue) UnmarshalJSON(data []byte) error {
	switch {
	case bytes.HasPrefix(data, []byte("[")):
		*v = K3sList()
		return json.Unmarshal(data, &v.Items)
	case bytes.HasPrefix(data, []byte(`"`)):
		*v = K3sText("")
		return json.Unmarshal(data, &v.Items[0])
	default:
		*v = K3sText(string(data))
		return nil
	}
}
