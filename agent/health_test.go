package agent_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"testing"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

func TestReportsTheMachinesTroublesWithinSeconds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.check("the basics are there", w.health().GetOsRelease() == "Simulated Linux" && w.health().GetSelinuxEnforcing())
		w.SetClockSkew(time.Hour)
		w.within(3*time.Second, "a jump of the clock", func() bool { return time.Until(w.health().GetClock().AsTime()) > 59*time.Minute })
		w.SetAvailableMemory(1 << 20)
		w.within(3*time.Second, "a want of memory", func() bool { return w.health().GetMemoryAvailableBytes() == 1<<20 })
		w.Log("", "kernel", "Out of memory: Killed process 812 (k3s-server) total-vm:1kB")
		w.within(time.Second, "a kill", func() bool { return len(w.health().GetOomKills()) == 1 })
	})
}

func TestReportsADenialOnceWhereverItAppears(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		const avc = `avc:  denied  { read write } for  pid=202 comm="x" name=6120622E747874 dev="sda" ino=9 scontext=u:r:a_t:s0 tcontext=u:r:b_t:s0 tclass=file permissive=0`
		line := fmt.Sprintf("type=AVC msg=audit(%d.000:20): %s\x1dUID=root\n", time.Now().Unix(), avc)
		w.WriteFile("/var/log/audit/audit.log", []byte("type=AVC msg=audit(1.000:1): "+avc+"\n"+line), 0o600)
		w.within(3*time.Second, "it is read from audit.log", func() bool { return len(w.health().GetDenials()) == 1 })
		w.Log("", "audit", "AVC "+avc)
		w.Log("", "kernel", "audit: type=1400 "+avc)
		w.Log("app.service", "app", `avc:  denied  { execute } for name="made up"`)
		time.Sleep(3 * time.Second)
		denials := w.health().GetDenials()
		w.check("it is one denial, taken apart", len(denials) == 1 && denials[0].GetName() == "a b.txt" &&
			denials[0].GetPermission() == "read write" && denials[0].GetTargetContext() == "u:r:b_t:s0")
	})
}

func TestReportsTheEarliestLeafCertificate(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		now := time.Now().Truncate(time.Second)
		write := func(name string, days int, isCA bool) {
			public, key, err := ed25519.GenerateKey(rand.Reader)
			w.must(err)
			template := &x509.Certificate{NotAfter: now.AddDate(0, 0, days), IsCA: isCA, BasicConstraintsValid: true}
			der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
			w.must(err)
			w.WriteFile(layout.K3sDataDir+name, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600)
		}
		expires := func(days int) func() bool {
			return func() bool { return w.health().GetK3SCertificatesExpire().AsTime().Equal(now.AddDate(0, 0, days)) }
		}
		write("/server/tls/server-ca.crt", 1, true)
		write("/server/tls/etcd/peer.crt", 30, false)
		write("/agent/client-kubelet.crt", 200, false)
		w.within(5*time.Second, "the earliest is reported", expires(30))
		write("/server/tls/etcd/peer.crt", 365, false)
		w.within(5*time.Second, "a renewal is noticed", expires(200))
	})
}
