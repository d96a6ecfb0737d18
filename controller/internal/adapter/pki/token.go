package pki

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

// NewToken returns 256 random bits in hex. That form also suits a k3s password,
// which must neither start with "K10" nor look like a bootstrap token.
func NewToken() string {
	var random [32]byte
	rand.Read(random[:])
	return hex.EncodeToString(random[:])
}

// HashToken returns what the record keeps of a join token.
func HashToken(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}
