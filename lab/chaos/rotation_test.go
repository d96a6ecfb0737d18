package chaos

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/proto/layout"
)

const rotationSeedsVariable = "HKCTL_ROTATION_SEEDS"

// rotationSchedule is all that a seed of TestRotations decides.
type rotationSchedule struct {
	file     file
	secret   string
	patience time.Duration
	faults   []fault
}

func newRotationSchedule(seed uint64) rotationSchedule {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	s := rotationSchedule{
		file:   file{controlPlanes: oneOf(d, 1, 3), workers: oneOf(d, 1, 2), controlPlaneType: "cx23", workerType: "cx23", maxPods: 110, public: d.chance(10)},
		secret: []string{"all", "ca", "k3s-ca", "k3s-tokens", "backup-key"}[seed%5], patience: oneOf(d, 4*time.Second, time.Minute, 10*time.Minute),
	}
	// About how long the rotation takes, and how many writes it makes, so that any step can be hit.
	rounds := map[string]int{"all": 4, "k3s-ca": 3, "k3s-tokens": 1}[s.secret]
	lasts, writes := time.Duration(2+rounds*15*(s.file.controlPlanes+s.file.workers))*time.Second, 12+rounds*12*(s.file.controlPlanes+s.file.workers)
	for range 2 + d.IntN(3) {
		f := oneOf(d, d.controllerCrash, d.controllerCrash, d.machineFault, d.machineFault, d.hkctlCrash)()
		switch {
		case f.name == "delete-server":
			f.name = "reset"
		case f.crash != nil && f.crash.at != hkctlToHetzner && f.crash.at != hkctlToController:
			f.crash.at, f.crash.skip = oneOf(d, controllerToDisk, controllerToKubernetes), d.IntN(writes)
		}
		if f.crash == nil {
			f.at = d.upTo(lasts)
		}
		s.faults = append(s.faults, f)
	}
	if d.chance(30) {
		at := d.upTo(lasts)
		for server := range s.file.controlPlanes {
			s.faults = append(s.faults, fault{at: at, name: "reset", onServer: true, server: server})
		}
	}
	return s
}

func TestRotations(t *testing.T) {
	seeds := labtest.Seeds(t, rotationSeedsVariable, "1-5", "1-100")
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { playRotation(t, seed, len(seeds) == 1) })
		})
	}
}

func playRotation(t *testing.T, seed uint64, verbose bool) {
	s := newRotationSchedule(seed)
	l := labtest.Start(t, lab.Options{Delays: lab.Delays{Boot: time.Second, K3sStart: time.Second, Seed: seed}})
	r := &run{Lab: l, t: t, transport: l.Transport(), began: time.Now(), memory: newMemory(l.API.Token(), registryPassword)}
	defer func() {
		if t.Failed() || verbose {
			r.locked(func() {
				t.Logf("replay with %s=%d\nrotate %s on %+v, for %s\n%v\n\n%s", rotationSeedsVariable, seed, s.secret, s.file, s.patience, s.faults, strings.Join(r.trace, "\n"))
			})
		}
	}()
	l.Sim().SetTap(r.tap)
	defer r.watchEtcd()()
	defer r.checkDisruptions()
	defer r.checkLosses()
	if !r.converge(s.file) {
		return
	}
	before, certificate := proto.CloneOf(r.record().GetSecrets()), r.adminKubeconfig()

	r.unleash(s.faults)
	last := r.hkctl("rotate", s.secret, "--yes", "--timeout", s.patience.String())
	r.heal()
	for tries := 1; !last.ok(); tries++ {
		if tries > 4 {
			r.breach(converges, "four more runs with no fault did not finish the rotation:\n%s", last.stderr)
			return
		}
		time.Sleep(time.Duration(tries) * 20 * time.Second)
		last = r.hkctl("rotate", s.secret, "--yes", "--timeout", "15m")
	}
	after := r.record().GetSecrets()
	r.locked(func() {
		r.secrets = append(r.secrets, after.GetK3SServerPassword(), after.GetK3SAgentPassword(), after.GetBackupKey())
	})
	if !r.converge(s.file) {
		return
	}
	r.checkConverged(s.file)
	for secret, replaced := range map[string]bool{
		"ca":         !bytes.Equal(before.GetCaKey(), after.GetCaKey()) && !bytes.Equal(before.GetRecordKey(), after.GetRecordKey()),
		"backup-key": before.GetBackupKey() != after.GetBackupKey() && slices.Contains(after.GetEarlierBackupKeys(), before.GetBackupKey()),
		"k3s-tokens": before.GetK3SServerPassword() != after.GetK3SServerPassword() && before.GetK3SAgentPassword() != after.GetK3SAgentPassword(),
		"k3s-ca":     !r.anyServerAccepts(certificate),
	} {
		if replaced != (s.secret == secret || s.secret == "all") {
			r.breach(converges, "after rotate %s, %s is replaced: %t", s.secret, secret, replaced)
		}
	}
	r.destroy(nil)
}

func (r *run) adminKubeconfig() []byte {
	server, _ := r.choose(0, false)
	text, _ := r.Sim().Host(server.ID).ReadFile(layout.K3sKubeconfig) // An empty one is never accepted, which the checks notice.
	return text
}

func (r *run) anyServerAccepts(kubeconfig []byte) bool {
	return slices.ContainsFunc(r.ourServers(), func(server machine.Server) bool {
		r.Sim().Host(server.ID).WriteFile("/root/kubeconfig", kubeconfig, 0o600)
		_, err := r.Output(r.t.Context(), server.Name, "kubectl", "--kubeconfig=/root/kubeconfig", "get", "nodes")
		return err == nil
	})
}
