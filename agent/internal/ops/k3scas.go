package ops

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/run"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	k3sTLSDir = layout.K3sDataDir + "/server/tls"
	// stagedCAsDir is in memory, so the keys never outlive a boot there.
	stagedCAsDir = "/run/hkctl/k3s-cas"
	clientCA     = "client-ca"
	// serviceKey signs the tokens of ServiceAccounts.
	serviceKey = "service.key"
)

// admittingCAs are those of k3s's CAs whose certificates let their holder in, with the names that k3s gives
// them. server-ca is not one: it only proves servers to clients, and each pod pins it for as long as it runs.
var admittingCAs = map[string]string{
	clientCA: "k3s-client-ca", "request-header-ca": "k3s-request-header-ca", "etcd/server-ca": "etcd-server-ca", "etcd/peer-ca": "etcd-peer-ca",
}

// caFiles holds PEM blocks, by their file's path under k3s's tls folder. k3s signs with the first of each, and accepts all.
type caFiles map[string][]*pem.Block

// rotateCAs works from the files that this server started with, so the new keys never leave k3s's own stores.
func (r Runner) rotateCAs(ctx context.Context, change *pb.RotateCAs) (Result, error) {
	d := disk.Of(r.Host)
	files, err := readCAs(d)
	if err == nil {
		err = files.advance(change, r.Host.OS.Now())
	}
	if err != nil {
		return Result{}, err
	}
	defer func() { _ = d.RemoveAll(stagedCAsDir) }()
	for name, blocks := range files {
		var text []byte
		for _, block := range blocks {
			text = append(text, pem.EncodeToMemory(block)...)
		}
		if err := d.Write(ctx, path.Join(stagedCAsDir, "tls", name), text, 0o600); err != nil {
			return Result{}, err
		}
	}
	// Without --force, k3s takes only CAs that the old ones have signed, and never lets a service key go.
	return r.tool(ctx, run.Tool{Argv: []string{layout.K3sBinary, "certificate", "rotate-ca", "--path=" + stagedCAsDir, "--force"}})
}

func readCAs(d disk.Disk) (caFiles, error) {
	names := []string{serviceKey}
	for ca := range admittingCAs {
		names = append(names, ca+".crt", ca+".key")
	}
	files := caFiles{}
	for _, name := range names {
		text, err := d.Read(path.Join(k3sTLSDir, name))
		if err != nil {
			return nil, err
		}
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			files[name] = append(files[name], block)
		}
		if len(files[name]) == 0 {
			return nil, fmt.Errorf("%s is not PEM", path.Join(k3sTLSDir, name))
		}
	}
	return files, nil
}

// advance changes nothing in files that are in the phase already. The new CAs are last until they are used, and then first.
func (files caFiles) advance(change *pb.RotateCAs, now time.Time) error {
	position := slices.IndexFunc(files[clientCA+".crt"], func(block *pem.Block) bool {
		certificate, err := x509.ParseCertificate(block.Bytes)
		return err == nil && strings.HasSuffix(certificate.Subject.CommonName, "@"+change.GetId())
	})
	switch phase := change.GetPhase(); {
	case phase == pb.CAPhase_CA_PHASE_TRUST && position < 0:
		return files.addNew(change.GetId(), now)
	case phase == pb.CAPhase_CA_PHASE_TRUST, phase == pb.CAPhase_CA_PHASE_USE && position == 0:
	case phase == pb.CAPhase_CA_PHASE_USE && position > 0:
		for name, blocks := range files {
			files[name] = slices.Concat(blocks[len(blocks)-1:], blocks[:len(blocks)-1])
		}
	case phase == pb.CAPhase_CA_PHASE_DROP_OLD && position == 0:
		for name, blocks := range files {
			files[name] = blocks[:1]
		}
	default:
		return errors.New("k3s on this server has not taken the new CAs from etcd; restart it with `hkctl node restart`")
	}
	return nil
}

func (files caFiles) addNew(id string, now time.Time) error {
	for ca, name := range admittingCAs {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		if err != nil {
			return err
		}
		template := &x509.Certificate{
			Subject: pkix.Name{CommonName: name + "@" + id}, IsCA: true, BasicConstraintsValid: true,
			// Other nodes' clocks may be behind this one's. Ten years is what k3s gives its own.
			NotBefore: now.Add(-24 * time.Hour), NotAfter: now.AddDate(10, 0, 0), KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		}
		certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
		keyDER, keyErr := x509.MarshalECPrivateKey(key)
		if err := errors.Join(certificateErr, keyErr); err != nil {
			return err
		}
		files[ca+".crt"] = append(files[ca+".crt"], &pem.Block{Type: "CERTIFICATE", Bytes: certificate})
		files[ca+".key"] = append(files[ca+".key"], &pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	}
	// RSA, as k3s's own is: not every outside verifier of these tokens knows another kind.
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return err
	}
	files[serviceKey] = append(files[serviceKey], &pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	return nil
}
