package spec

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/hkctl/hkctl/proto/version"
)

// Marshal writes the spec, secrets included, as it is sent and stored. Equal specs give equal bytes.
func Marshal(c *Cluster) ([]byte, error) {
	data, err := json.Marshal(c)
	if err != nil {
		return nil, fmt.Errorf("encode the cluster spec: %w", err)
	}
	return data, nil
}

// Unmarshal reads what Marshal wrote, and gives settings added since then their defaults.
// It refuses a newer version or an unknown setting, which this build would silently not honour.
func Unmarshal(data []byte) (*Cluster, error) {
	var head struct {
		Version int `json:"version"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("decode the cluster spec: %w", err)
	}
	format := version.Format{Of: "the cluster spec", Newest: Version, IfNewer: "use the hkctl that wrote it, or a newer one", IfNone: "apply the cluster file again"}
	if err := format.Check(head.Version); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	var c Cluster
	if err := decoder.Decode(&c); err != nil {
		return nil, fmt.Errorf("decode the cluster spec, which a newer hkctl may have written: %w", err)
	}
	c.Defaults()
	return &c, nil
}

// Clone is a deep copy. It panics if Helm values hold something that JSON cannot, which no file can cause.
func (c *Cluster) Clone() *Cluster {
	var clone Cluster
	data, err := json.Marshal(c)
	if err == nil {
		err = json.Unmarshal(data, &clone)
	}
	if err != nil {
		panic(fmt.Sprintf("spec: clone: %v", err))
	}
	return &clone
}
