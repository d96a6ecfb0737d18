package home

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
)

// credentialPrefix lets people and secret scanners recognise a credential. The format's version is inside.
const credentialPrefix = "hkctl-credential:"

// Credential returns one line of text that is enough to reach the cluster as its operator.
func (c Cluster) Credential() string {
	c.Version, c.Project, c.Setup, c.Successor = format, "", nil, nil
	data, _ := json.Marshal(c) // Strings and numbers always encode.
	return credentialPrefix + base64.RawURLEncoding.EncodeToString(data)
}

// ParseCredential reads a credential, even one that was quoted or wrapped on its way. Its errors never quote it.
func ParseCredential(text string) (*Cluster, error) {
	text = strings.Join(strings.Fields(plaintext.Decode([]byte(text))), "")
	encoded, ok := strings.CutPrefix(strings.Trim(text, `"'`), credentialPrefix)
	if !ok {
		return nil, errors.New("it does not start with `" + credentialPrefix + "`")
	}
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || !json.Valid(data) {
		return nil, errors.New("it is cut short or damaged")
	}
	return Decode(data)
}
