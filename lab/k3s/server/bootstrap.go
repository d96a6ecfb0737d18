//go:build linux

package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
	"github.com/hkctl/hkctl/lab/k3s/token"
)

const bootstrapPrefix = "/bootstrap/"

// prepare settles which cluster this server belongs to, and its secrets.
func (s *server) prepare(ctx context.Context) error {
	joinURL := s.config.String("server")
	if s.has(tombstone) && !s.config.Bool("cluster-reset") {
		if joinURL == "" {
			return errors.New(signature.TombstoneNoServer)
		}
		proc.Log(signature.Info, signature.TombstoneRejoin)
		if err := s.setAside(etcdDir); err != nil {
			return err
		}
	}
	s.managed = s.has(walDir) || joinURL != "" || s.config.Bool("cluster-init") || s.config.Bool("cluster-reset")
	joining := joinURL != "" && !s.has(walDir)
	s.needsStoredKeys = joinURL == "" && s.has(walDir)
	if joining && s.config.String("token") == "" {
		return errors.New("--token is required to join a cluster")
	}
	saved, _ := os.ReadFile(s.path("token")) // Absent on a first start.
	text := cmp.Or(s.config.String("token"), strings.TrimSpace(string(saved)), strings.ToLower(rand.Text()))
	parsed, err := token.Parse(text)
	if err != nil {
		return fmt.Errorf("failed to normalize server token; must be in format K10<CA-HASH>::<USERNAME>:<PASSWORD> or <PASSWORD>: %w", err)
	}
	s.password = parsed.Password
	if joining {
		err = s.fetchBootstrap(ctx, joinURL, text)
	} else {
		s.takeRotatedCAs(ctx, joinURL, text)
		err = s.ensureFiles()
	}
	if err != nil {
		return err
	}
	return s.issueCertificates()
}

func (s *server) fetchBootstrap(ctx context.Context, url, joinToken string) (err error) {
	if s.peer, err = supervisor.Connect(ctx, url, joinToken, token.ServerUser, pki.Pair{}); err != nil {
		return fmt.Errorf("failed to validate token: %w", err)
	}
	cluster, err := supervisor.Bootstrap.Call(ctx, s.peer, supervisor.None{})
	if err != nil {
		return fmt.Errorf("failed to bootstrap cluster data: %w", err)
	}
	if differing := s.config.Critical().Mismatches(cluster.Critical); len(differing) > 0 {
		for _, flag := range differing {
			proc.Log(signature.Warning, "critical configuration mismatched: "+flag)
		}
		return errors.New(signature.CriticalMismatch)
	}
	if s.rotatedAt() > string(cluster.Files[rotatedAtFile]) {
		return errors.New(signature.NewerThanDatastore(s.path(clientCA.cert())))
	}
	return s.adopt(cluster.Files)
}

// ensureFiles reads the shared secrets, and makes those that are missing.
func (s *server) ensureFiles() error {
	files := supervisor.Files{}
	for ca, name := range map[authority]string{
		serverCA: "k3s-server-ca", clientCA: "k3s-client-ca", headerCA: "k3s-request-header-ca",
		etcdServerCA: "etcd-server-ca", etcdPeerCA: "etcd-peer-ca",
	} {
		pair, err := pki.Read(s.path(string(ca)))
		if err != nil {
			if pair, err = pki.NewCA(name); err != nil {
				return err
			}
		}
		files[ca.cert()], files[ca.key()] = pair.Cert, pair.Key
	}
	files[rotatedAtFile] = []byte(s.rotatedAt())
	var err error
	if files[serviceKey], err = os.ReadFile(s.path(serviceKey)); err != nil {
		if files[serviceKey], err = pki.NewServiceKey(); err != nil {
			return err
		}
	}
	if s.config.Bool("secrets-encryption") {
		if files[encryptionConfig], err = os.ReadFile(s.path(encryptionConfig)); err != nil {
			files[encryptionConfig] = newEncryptionConfig(s.config.String("secrets-encryption-provider"))
		}
	}
	return s.adopt(files)
}

func newEncryptionConfig(provider string) []byte {
	key := make([]byte, 32)
	rand.Read(key)
	return fmt.Appendf(nil, `{"kind":"EncryptionConfiguration","apiVersion":"apiserver.config.k8s.io/v1","resources":[{"resources":["secrets"],`+
		`"providers":[{%q:{"keys":[{"name":%q,"secret":%q}]}},{"identity":{}}]}]}`, provider, provider+"key", base64.StdEncoding.EncodeToString(key))
}

func (s *server) adopt(files supervisor.Files) error {
	s.files = files
	for name, data := range files {
		if old, _ := os.ReadFile(s.path(name)); !bytes.Equal(old, data) {
			if err := pki.WriteFile(s.path(name), data); err != nil {
				return err
			}
		}
	}
	return nil
}

// reconcileBootstrap checks the token and the files on disk against the
// datastore's copy, or stores the first copy.
func (s *server) reconcileBootstrap(ctx context.Context) error {
	stored, err := s.loadBootstrap(ctx)
	if err != nil {
		return err
	}
	if stored == nil && s.needsStoredKeys {
		return errors.New(signature.NoBootstrapData)
	}
	var changed []string
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		if data, ok := s.files[name]; ok && !bytes.Equal(data, stored[name]) {
			changed = append(changed, s.path(name))
		}
	}
	if len(changed) > 0 {
		return errors.New(signature.NewerThanDatastore(strings.Join(changed, ", ")))
	}
	if len(stored) < len(s.files) {
		if err := s.saveBootstrap(ctx, s.password, s.files); err != nil {
			return err
		}
	}
	if err := s.reconcilePasswd(ctx); err != nil {
		return err
	}
	return s.writeTokens(s.password)
}

// loadBootstrap returns the datastore's copy, which a new cluster lacks.
func (s *server) loadBootstrap(ctx context.Context) (supervisor.Files, error) {
	var entries []etcd.KeyValue
	if err := proc.Until(ctx, time.Second, signature.EtcdNotReady, func() (err error) {
		entries, err = s.etcd.List(ctx, bootstrapPrefix)
		return err
	}); err != nil || len(entries) == 0 {
		return nil, err
	}
	for _, entry := range entries {
		if files, err := unseal(s.password, entry.Value); err == nil {
			return files, nil
		}
	}
	return nil, errors.New(signature.DifferentToken)
}

func (s *server) saveBootstrap(ctx context.Context, password string, files supervisor.Files) error {
	sealed, err := seal(password, files)
	if err != nil {
		return err
	}
	return s.etcd.Put(ctx, etcd.KeyValue{Key: bootstrapKey(password), Value: sealed})
}

// rotateToken changes the datastore and the token file. As in k3s, every
// running server accepts only the old token until it restarts.
func (s *server) rotateToken(ctx context.Context, newToken string) (supervisor.None, error) {
	parsed, err := token.Parse(newToken)
	if err == nil {
		err = s.saveBootstrap(ctx, parsed.Password, s.files)
	}
	if err == nil && parsed.Password != s.password {
		err = s.etcd.Delete(ctx, bootstrapKey(s.password))
	}
	if err == nil {
		err = errors.Join(s.savePasswd(ctx, parsed.Password), s.writeTokens(parsed.Password))
	}
	return supervisor.None{}, err
}

func (s *server) agentPassword() string {
	if parsed, err := token.Parse(s.config.String("agent-token")); err == nil {
		return parsed.Password
	}
	return s.password
}

func (s *server) writeTokens(password string) error {
	ca := s.files[serverCA.cert()]
	serverToken := token.Full(ca, token.ServerUser, password)
	agentToken := serverToken
	if s.config.String("agent-token") != "" {
		agentToken = token.Full(ca, token.NodeUser, s.agentPassword())
	}
	return errors.Join(
		pki.WriteFile(s.path("token"), []byte(serverToken+"\n")),
		pki.WriteFile(s.path("node-token"), []byte(serverToken+"\n")),
		pki.WriteFile(s.path("agent-token"), []byte(agentToken+"\n")),
	)
}

func bootstrapKey(password string) []byte {
	hash := sha256.Sum256([]byte(password))
	return fmt.Appendf(nil, "%s%x", bootstrapPrefix, hash[:6])
}

func bootstrapCipher(password string) (cipher.AEAD, error) {
	key := sha256.Sum256([]byte("bootstrap data:" + password))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func seal(password string, files supervisor.Files) ([]byte, error) {
	aead, err := bootstrapCipher(password)
	if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(files)
	return aead.Seal(nil, nil, plain, nil), err
}

func unseal(password string, sealed []byte) (supervisor.Files, error) {
	aead, err := bootstrapCipher(password)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open(nil, nil, sealed, nil)
	if err != nil {
		return nil, err
	}
	var files supervisor.Files
	err = json.Unmarshal(plain, &files)
	return files, err
}
