package spec

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
)

// Hidden stands in for a secret's value.
const Hidden = sensitive.Hidden

// Secret is a literal, or a reference to an environment variable or a local file.
// Printing or logging it never shows the value. Its JSON does, since that is how
// it reaches the controller: show only the JSON of Cluster.Redacted.
type Secret struct {
	// Env and File say where hkctl reads the value. They stay set once it has.
	Env, File string
	value     string
}

// Literal is a secret with the given value.
func Literal(value string) Secret { return Secret{value: value} }

// WithValue is the same reference, resolved.
func (s Secret) WithValue(value string) Secret { s.value = value; return s }

// Reveal is the value, or empty if there is none or it is not yet resolved.
func (s Secret) Reveal() string { return s.value }

// IsZero reports whether no secret was given.
func (s Secret) IsZero() bool { return s == Secret{} }

// IsReference reports whether the value comes from a variable or a file.
func (s Secret) IsReference() bool { return s.Env != "" || s.File != "" }

// Equal reports whether two secrets have one source and value.
func (s Secret) Equal(other Secret) bool { return s == other }

// String says where the secret comes from.
func (s Secret) String() string {
	switch {
	case s.Env != "":
		return "{env: " + s.Env + "}"
	case s.File != "":
		return "{file: " + s.File + "}"
	case s.value != "":
		return Hidden
	default:
		return ""
	}
}

// Format makes every verb of package fmt print String.
func (s Secret) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, s.String()) }

// LogValue implements slog.LogValuer.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

type storedSecret struct {
	Env   string `json:"env,omitzero"`
	File  string `json:"file,omitzero"`
	Value string `json:"value,omitzero"`
}

// MarshalJSON implements json.Marshaler.
func (s Secret) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedSecret{Env: s.Env, File: s.File, Value: s.value})
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Secret) UnmarshalJSON(data []byte) error {
	var stored storedSecret
	err := json.Unmarshal(data, &stored)
	*s = Secret{Env: stored.Env, File: stored.File, value: stored.Value}
	return err
}

// MapSecrets replaces each secret that was given with what change returns for it.
// The path is that of the cluster file, such as backup.s3.secret_key.
func (c *Cluster) MapSecrets(change func(path string, s Secret) Secret) {
	visit := func(path string, s Secret) Secret {
		if s.IsZero() {
			return s
		}
		return change(path, s)
	}
	values := func(path string, v SecretValues) {
		for _, key := range slices.Sorted(maps.Keys(v)) {
			v[key] = visit(path+".secret_values."+key, v[key])
		}
	}
	for path, node := range c.Nodes() {
		for _, host := range slices.Sorted(maps.Keys(node.Registries)) {
			registry := node.Registries[host]
			registry.Password = visit(path+".registries."+host+".password", registry.Password)
			node.Registries[host] = registry
		}
		for i := range node.Files {
			node.Files[i].Secret = visit(fmt.Sprintf("%s.files[%d].secret", path, i), node.Files[i].Secret)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Addons)) {
		values("addons."+string(name), c.Addons[name].SecretValues)
	}
	for i := range c.Charts {
		path := fmt.Sprintf("charts[%d]", i)
		c.Charts[i].Password = visit(path+".password", c.Charts[i].Password)
		values(path, c.Charts[i].SecretValues)
	}
	if robot := c.Robot; robot != nil {
		robot.User, robot.Password = visit("robot.user", robot.User), visit("robot.password", robot.Password)
	}
	for i := range c.Notify {
		c.Notify[i].Webhook = visit(fmt.Sprintf("notify[%d].webhook", i), c.Notify[i].Webhook)
	}
	if c.Heartbeat != nil {
		c.Heartbeat.URL = visit("heartbeat.url", c.Heartbeat.URL)
	}
	c.Storage.EncryptionPassphrase = visit(PassphrasePath, c.Storage.EncryptionPassphrase)
	if s3 := c.Backup.S3; s3 != nil {
		s3.AccessKey = visit("backup.s3.access_key", s3.AccessKey)
		s3.SecretKey = visit("backup.s3.secret_key", s3.SecretKey)
	}
}
