package observe

import (
	"crypto/x509"
	"encoding/pem"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/proto/layout"
)

var certificateDirs = [...]string{layout.K3sDataDir + "/agent", layout.K3sDataDir + "/server/tls", layout.K3sDataDir + "/server/tls/etcd"}

// certificates remembers the earliest expiry of k3s's certificates.
type certificates struct {
	earliest *timestamppb.Timestamp
	// first is the file that expires first. k3s rewrites files in place, which their folders do not show.
	first  string
	stamps [len(certificateDirs) + 1]int64
	read   time.Time
}

func (c *certificates) stamp(d disk.Disk) (stamps [len(certificateDirs) + 1]int64) {
	for i, path := range append(certificateDirs[:], c.first) {
		if info, err := d.Stat(path); err == nil && path != "" {
			stamps[i] = info.Changed
		}
	}
	return stamps
}

func (c *certificates) expiry(d disk.Disk) *timestamppb.Timestamp {
	stamps := c.stamp(d)
	if stamps == c.stamps && time.Since(c.read) < 10*time.Minute {
		return c.earliest
	}
	*c = certificates{stamps: stamps, read: time.Now()}
	for _, dir := range certificateDirs {
		names, _ := d.List(dir)
		for _, name := range names {
			if !strings.HasSuffix(name, ".crt") {
				continue
			}
			leaf := readLeaf(d, dir+"/"+name)
			if leaf != nil && (c.earliest == nil || leaf.NotAfter.Before(c.earliest.AsTime())) {
				c.earliest, c.first = timestamppb.New(leaf.NotAfter), dir+"/"+name
			}
		}
	}
	return c.earliest
}

func readLeaf(d disk.Disk, path string) *x509.Certificate {
	data, _ := d.Read(path)
	block, _ := pem.Decode(data)
	if block == nil {
		return nil
	}
	certificate, err := x509.ParseCertificate(block.Bytes)
	if err != nil || certificate.IsCA {
		return nil
	}
	return certificate
}
