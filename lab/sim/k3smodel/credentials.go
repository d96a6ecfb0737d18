package k3smodel

import (
	"bytes"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/token"
	"github.com/hkctl/hkctl/proto/layout"
)

const tlsDir = layout.K3sDataDir + "/server/tls"

// credentials are the CAs that k3s makes, and the administrator's certificate. All is PEM.
type credentials struct {
	// CA and CAKey are the server CA's, which the model cannot rotate.
	CA, CAKey []byte
	rotatable
}

// rotatable is replaced whole, under the world's lock.
type rotatable struct {
	// Files are by their path under tlsDir. k3s signs with the first block of each, and accepts all.
	Files           map[string][]byte
	Admin, AdminKey []byte
	// Rotations stands for the files' times.
	Rotations int
}

const (
	clientCA   = "client-ca"
	serviceKey = "service.key"
	// rotationsFile holds Rotations on a server's disk.
	rotationsFile = tlsDir + "/rotations"
)

// newCredentials uses one key for every CA, to save time.
func newCredentials() (credentials, error) {
	ca, err := pki.NewCA("k3s-server-ca")
	if err != nil {
		return credentials{}, err
	}
	c := credentials{CA: ca.Cert, CAKey: ca.Key, rotatable: rotatable{Files: map[string][]byte{serviceKey: ca.Key}}}
	for _, name := range []string{clientCA, "request-header-ca", "etcd/server-ca", "etcd/peer-ca"} {
		c.Files[name+".crt"], c.Files[name+".key"] = ca.Cert, ca.Key
	}
	return c, c.issueAdmin()
}

func (r *rotatable) issueAdmin() error {
	admin, err := pki.Pair{Cert: r.Files[clientCA+".crt"], Key: r.Files[clientCA+".key"]}.Issue(pki.Subject{Name: "system:admin", Groups: []string{"system:masters"}})
	r.Admin, r.AdminKey = admin.Cert, admin.Key
	return err
}

func blocksOf(text []byte) (blocks [][]byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block.Bytes)
	}
	return blocks
}

// signingKeys names the keys of ServiceAccounts' tokens.
func (r rotatable) signingKeys() (names []string) {
	for _, key := range blocksOf(r.Files[serviceKey]) {
		names = append(names, fmt.Sprintf("%.6x", sha256.Sum256(key)))
	}
	return names
}

// accepts reports whether a client's certificate, in PEM, is from one of the client CAs that the server started with.
func (s *server) accepts(certificate []byte) bool {
	if bytes.Equal(certificate, s.own.Admin) {
		return true
	}
	verdict, known := s.verdicts.Load(string(certificate))
	if !known {
		leaf, err := x509.ParseCertificate(bytes.Join(blocksOf(certificate), nil))
		verdict = err == nil && slices.ContainsFunc(blocksOf(s.own.Files[clientCA+".crt"]), func(der []byte) bool {
			ca, err := x509.ParseCertificate(der)
			return err == nil && leaf.CheckSignatureFrom(ca) == nil
		})
		s.verdicts.Store(string(certificate), verdict)
	}
	return verdict == true
}

// rotateCAs stores the files of a folder over those that the server started with. No server uses them before its next start.
func (s *server) rotateCAs(args arguments, stdout io.Writer) error {
	if !slices.Contains(args.argv, "--force") {
		return errors.New("see server log for details: failed to validate new CA certificates and keys")
	}
	next := rotatable{Files: maps.Clone(s.own.Files)}
	for name := range next.Files {
		if given, _ := s.machine.Host.ReadFile(args.flag("path") + "/tls/" + name); len(given) > 0 {
			next.Files[name] = given
		}
	}
	if err := next.issueAdmin(); err != nil {
		return err
	}
	c := s.member.cluster
	s.world.locked(func() {
		next.Rotations = c.credentials.Rotations + 1
		c.credentials.rotatable = next
	})
	fmt.Fprintln(stdout, "certificates saved to datastore")
	return nil
}

// checkNotNewer refuses CAs on disk that were rotated after the datastore's, as a restore leaves them on the other servers.
func (r *run) checkNotNewer(c *cluster) (err error) {
	onDisk, _ := strconv.Atoi(r.readText(rotationsFile)) // A new server has none.
	r.world.locked(func() {
		if onDisk > c.credentials.Rotations {
			err = errors.New(signature.NewerThanDatastore(tlsDir + "/" + clientCA + ".crt"))
		}
	})
	return err
}

const kubeconfigFormat = `apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: %s
    server: https://127.0.0.1:6443
  name: default
contexts:
- context:
    cluster: default
    user: default
  name: default
current-context: default
kind: Config
preferences: {}
users:
- name: default
  user:
    client-certificate-data: %s
    client-key-data: %s`

func (c credentials) kubeconfig() string {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf(kubeconfigFormat, encode(c.CA), encode(c.Admin), encode(c.AdminKey))
}

// writeSecrets leaves the files that a server writes at each start.
func (n *Node) writeSecrets(c credentials, serverPassword, agentPassword string) {
	n.machine.Host.WriteFile(tlsDir+"/server-ca.crt", c.CA, 0o644)
	n.machine.Host.WriteFile(tlsDir+"/server-ca.key", c.CAKey, 0o600)
	for name, content := range c.Files {
		n.machine.Host.WriteFile(tlsDir+"/"+name, content, 0o600)
	}
	n.writeText(rotationsFile, strconv.Itoa(c.Rotations))
	n.writeText(layout.K3sServerToken, token.Full(c.CA, token.ServerUser, serverPassword))
	n.writeText(layout.K3sDataDir+"/server/agent-token", token.Full(c.CA, token.NodeUser, agentPassword))
	n.writeText(layout.K3sKubeconfig, c.kubeconfig())
}
