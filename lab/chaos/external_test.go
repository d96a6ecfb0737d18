package chaos

import (
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/lab/machine"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// ownMachine is the name of the machine that joins, and of its node.
	ownMachine = "metal-1"
	// rivalMachine tries each invitation after it.
	rivalMachine = "rival"
)

// addExternalMachine gives one schedule in four an external pool, a machine that joins after
// the first round, and often its removal at the end. It has dice of its own, so the rest stays as it is.
func (s *schedule) addExternalMachine() {
	if s.seed%4 != 3 || s.rounds[0].file.nats > 0 {
		return
	}
	d := dice{rand.New(rand.NewPCG(s.seed, 1))}
	onMachine := func() fault {
		f := fault{at: d.upTo(10 * time.Second), name: oneOf(d, "partition", "power-off", "reset", "kill-unit"), onExternal: true}
		switch f.name {
		case "partition", "power-off":
			f.lasts = 2*time.Second + d.upTo(oneOf(d, 25*time.Second, 2*time.Minute))
		case "kill-unit":
			f.args = oneOf(d, nil, []string{"hk-agent"})
		}
		return f
	}
	s.rounds = slices.Insert(s.rounds, 1, round{verb: invite, patience: time.Minute, faults: d.faults(d.IntN(3))})
	if d.chance(60) {
		s.rounds = append(s.rounds, round{verb: dismiss, patience: time.Minute, faults: d.faults(d.IntN(3))})
	}
	for i := range s.rounds {
		r := &s.rounds[i]
		r.file.external, r.file.public, r.rival.external, r.rival.public = true, true, true, true
		if i > 0 && r.verb != blackout && d.chance(50) {
			r.faults = append(r.faults, onMachine())
		}
	}
}

func (r *run) externalMachine() (machine.Server, bool) {
	server, err := r.Server(ownMachine)
	return server, err == nil
}

// joinMachine invites the machine, runs the command on it, and then on another.
func (r *run) joinMachine(round round) {
	for _, name := range []string{ownMachine, rivalMachine} {
		if _, err := r.CreateMachine(r.t.Context(), name); err != nil {
			r.t.Fatal(err)
		}
	}
	r.unleash(round.faults)
	for tries := 0; tries < 3 && r.record().GetNodes()[ownMachine] == nil; tries++ {
		time.Sleep(time.Duration(tries) * 15 * time.Second)
		var document struct{ Command string }
		if invited := r.hkctl("node", "invite", "metal", ownMachine); !invited.ok() || json.Unmarshal([]byte(invited.stdout), &document) != nil {
			continue
		}
		invitation, _ := cloudinit.FindInvitation(document.Command)
		r.locked(func() { r.secrets = append(r.secrets, invitation.Token) })
		if !r.runInvitation(ownMachine, document.Command) {
			continue
		}
		if r.runInvitation(rivalMachine, document.Command) {
			r.breach(oneKey, "one invitation admitted two machines")
		}
		r.locked(func() { r.machineJoined = true })
		return
	}
}

func (r *run) runInvitation(name, command string) (joined bool) {
	output, status, err := r.Shell(r.t.Context(), name, command)
	r.seeText("the output of the invitation", output)
	r.note("the invitation on %s: exit status %d (error: %v): %s", name, status, err, strings.TrimSpace(output))
	return status == 0 && err == nil
}

// dropHalfJoined does what a join that was cut short advises.
func (r *run) dropHalfJoined() {
	joined := false
	if r.locked(func() { joined = r.machineJoined }); !joined && r.record().GetNodes()[ownMachine] != nil {
		r.hkctl("node", "remove", ownMachine, "--yes")
	}
}

// seeExternal checks what became of an external node between two records.
func (r *run) seeExternal(was, node *hkctlv1.NodeRecord) {
	if (node == nil || node.GetGone()) && !was.GetRetiring() {
		r.breach(listingsProveNothing, "%s is taken for gone, and nobody removed it", was.GetName())
	}
}

// externalNodes returns those of a cluster that has converged, and checks that any other machine is clean or was named.
func (r *run) externalNodes(status outcome) []string {
	if node := status.Node(ownMachine); node.Name == "" {
		r.checkClean(status)
		return nil
	} else if !node.Connected || !node.Ready {
		r.breach(nodesReturn, "%s is %+v", ownMachine, node)
	}
	return []string{ownMachine}
}

// checkClean holds that a machine which is no node has no secret of the cluster's, unless hkctl has said so.
func (r *run) checkClean(said outcome) {
	server, exists := r.externalMachine()
	if _, named := said.Find("machine-not-clean"); named || !exists {
		return
	}
	for _, file := range []string{layout.K3sJoinDropIn, layout.K3sRegistries} {
		if _, err := r.Sim().Host(server.ID).ReadFile(file); err == nil {
			r.breach(noSecretShows, "%s still has %s, and hkctl did not say so", ownMachine, file)
		}
	}
}
