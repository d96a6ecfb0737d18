// Package token parses and writes k3s's join tokens.
package token

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

const prefix = "K10"

// The users that a full token may name.
const (
	ServerUser = "server"
	NodeUser   = "node"
)

var bootstrapForm = regexp.MustCompile(`^[a-z0-9]{6}\.[a-z0-9]{16}$`)

// Token is a parsed token. A short one has only a password.
type Token struct {
	CAHash   string
	User     string
	Password string
	// Bootstrap marks the kubeadm form, which is not a password even if it equals one.
	Bootstrap bool
}

// Parse reads a short or a full token.
func Parse(text string) (Token, error) {
	if text == "" {
		return Token{}, errors.New("token must not be empty")
	}
	rest, full := strings.CutPrefix(text, prefix)
	if !full {
		return Token{Password: text, Bootstrap: bootstrapForm.MatchString(text)}, nil
	}
	var t Token
	if hash, credentials, ok := strings.Cut(rest, "::"); ok {
		if hash != "" && len(hash) != 2*sha256.Size {
			return Token{}, errors.New("invalid token CA hash length")
		}
		t.CAHash, rest = hash, credentials
	}
	if bootstrapForm.MatchString(rest) {
		t.Password, t.Bootstrap = rest, true
		return t, nil
	}
	t.User, t.Password, _ = strings.Cut(rest, ":")
	if t.Password == "" {
		return Token{}, errors.New("invalid token format")
	}
	return t, nil
}

// Full writes the token that pins serverCA, the bytes of server-ca.crt.
func Full(serverCA []byte, user, password string) string {
	return prefix + Hash(serverCA) + "::" + user + ":" + password
}

// Hash is the pin of a CA file that holds one certificate.
func Hash(serverCA []byte) string { return fmt.Sprintf("%x", sha256.Sum256(serverCA)) }

// CheckCA refuses a CA other than the pinned one. A short token accepts any.
func (t Token) CheckCA(serverCA []byte) error {
	if got := Hash(serverCA); t.CAHash != "" && t.CAHash != got {
		return fmt.Errorf("token CA hash does not match the Cluster CA certificate hash: %s != %s", t.CAHash, got)
	}
	return nil
}
