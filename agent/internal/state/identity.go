package state

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// The key and certificate have files of their own, so that they outlive the database.
const (
	keyFile         = "key.pem"
	certificateFile = "certificate.pem"
)

// ErrErased says that the key is gone, and that no other will be made.
var ErrErased = errors.New("the machine has left its cluster")

// HasKey reports whether a key has been made.
func (s *Store) HasKey() bool {
	_, err := os.Stat(filepath.Join(s.dir, keyFile))
	return err == nil
}

// Key returns the agent's key. A new one is on the disk before it is returned,
// since a server may enrol only one.
func (s *Store) Key() (*ecdsa.PrivateKey, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.erased {
		return nil, ErrErased
	}
	data, err := os.ReadFile(filepath.Join(s.dir, keyFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if block, _ := pem.Decode(data); block != nil {
		if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
			return key, nil
		}
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err == nil {
		err = s.writeFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der}))
	}
	if err != nil {
		return nil, fmt.Errorf("save the agent's key: %w", err)
	}
	return key, nil
}

// Certificate returns the saved certificate with its key, or nil if there is no usable pair.
func (s *Store) Certificate() *tls.Certificate {
	pair, err := tls.LoadX509KeyPair(filepath.Join(s.dir, certificateFile), filepath.Join(s.dir, keyFile))
	if err != nil {
		return nil
	}
	return &pair
}

// SaveCertificate keeps a certificate given in DER.
func (s *Store) SaveCertificate(der []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.erased {
		return ErrErased
	}
	return s.writeFile(certificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}
