package pki

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
)

// SealKey encrypts what hkctl keeps in Kubernetes.
type SealKey []byte

// NewSealKey returns 256 random bits.
func NewSealKey() SealKey {
	key := make(SealKey, 32)
	rand.Read(key)
	return key
}

func (k SealKey) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

func (k SealKey) aead() cipher.AEAD {
	block, _ := aes.NewCipher(k.derive("seal"))    // Its length is AES-256's.
	aead, _ := cipher.NewGCMWithRandomNonce(block) // The block is AES.
	return aead
}

// Seal encrypts data for the object of a name, so that it opens under no other.
func (k SealKey) Seal(name string, data []byte) []byte {
	return k.aead().Seal(nil, nil, data, []byte(name))
}

// Open undoes Seal.
func (k SealKey) Open(name string, sealed []byte) ([]byte, error) {
	return k.aead().Open(nil, nil, sealed, []byte(name))
}

// Disguise stands for a hash in an object's name, where the hash itself would confirm a guess of the content.
func (k SealKey) Disguise(sum string) string { return hex.EncodeToString(k.derive("name " + sum)) }
