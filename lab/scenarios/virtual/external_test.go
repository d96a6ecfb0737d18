package virtual

import (
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/lab/scenarios"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const publicOnly = "network: {private: false}"

// withMetal returns a cluster file that has one cloud worker and the external pool metal, with more keys for that pool.
func withMetal(controlPlanes int, keys string, more ...string) string {
	return cluster(controlPlanes, 1, append([]string{"  - {name: metal, external: true" + keys + "}", publicOnly}, more...)...)
}

func (w world) invite(name string, flags ...string) string {
	w.t.Helper()
	return decode[struct{ Command string }](w, w.Must(append([]string{"node", "invite", "metal", name, "-o", "json"}, flags...)...)).Command
}

// runInvitation runs a command on a machine, which it first creates if there is none of that name.
func (w world) runInvitation(machine, command string) (output string, joined bool) {
	w.t.Helper()
	if _, err := w.Server(machine); err != nil {
		if _, err := w.CreateMachine(w.t.Context(), machine); err != nil {
			w.t.Fatal(err)
		}
	}
	output, status, err := w.Shell(w.t.Context(), machine, command)
	if err != nil {
		w.t.Fatal(err)
	}
	return output, status == 0
}

func (w world) joinMetal(name string) {
	w.t.Helper()
	if output, joined := w.runInvitation(name, w.invite(name)); !joined {
		w.t.Fatalf("%s did not join: %s", name, output)
	}
	w.Eventually(name+" is ready", func() bool { status := w.status(); return status.Ready && status.Node(name).Ready })
}

func (w world) expectTurnedAway(command, reason string) {
	w.t.Helper()
	if output, joined := w.runInvitation("latecomer", command); joined || !strings.Contains(output, reason) {
		w.t.Errorf("joined: %t, want a refusal because of %q: %s", joined, reason, output)
	}
	w.expectClean("latecomer")
}

func (w world) expectClean(machine string) {
	w.t.Helper()
	for _, file := range []string{layout.K3sBinary, layout.K3sJoinDropIn, layout.AgentBinary, layout.JoinPath} {
		if _, err := w.machineOf(machine).ReadFile(file); err == nil {
			w.t.Errorf("%s has %s", machine, file)
		}
	}
}

func (w world) expectNoNode(name string) {
	w.t.Helper()
	if _, registered := w.newestEtcd().Kubernetes.Node(name); registered || w.status().Node(name).Name != "" {
		w.t.Errorf("%s is still a node; in Kubernetes: %t", name, registered)
	}
}

func TestInvitationAdmitsOneMachineOnce(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		w.fails(2, "invitation-refused", "node", "invite", "cp", "db-1")
		w.fails(2, "invitation-refused", "node", "invite", "metal", "db-1", "--expires", "8d")
		w.elsewhere(w.grant("looker")).fails(2, "admin-needed", "node", "invite", "metal", "db-1")

		expired, withdrawn, replaced := w.invite("db-2", "--expires", "1m"), w.invite("db-3"), w.invite("db-1")
		used := w.invite("db-1")
		w.Must("node", "uninvite", "db-3")
		time.Sleep(time.Minute)
		w.expectText(w.Must("status"), []string{"INVITED", "db-1", "is ready"}, []string{"db-2", "db-3"})
		w.expectTurnedAway(expired, "expired at")
		w.expectTurnedAway(withdrawn, "no such invitation")
		w.expectTurnedAway(replaced, "no such invitation")
		if output, joined := w.runInvitation("db-1", used); !joined {
			w.t.Fatal(output)
		}
		w.expectTurnedAway(used, "has been used")

		// Not even at the node's own address, and as a cloud server would ask.
		token, _ := cloudinit.FindInvitation(used)
		_, err := w.dial("db-1", "prod-cp-1", w.newKey(), nil).enrol(token.Token)
		w.refused("a second key", err, codes.PermissionDenied, "another key")
		w.fails(2, "node-task-refused", "node", "approve", "db-1")
		w.fails(2, "invitation-refused", "node", "invite", "metal", "db-1")

		audited := slices.DeleteFunc(w.events(), func(e scenarios.Event) bool { return e.Actor == "" || !strings.HasPrefix(e.Node, "db-") })
		var kinds []string
		for _, event := range audited {
			kinds = append(kinds, event.Kind)
		}
		w.expect("audited", kinds, "invited", "invited", "invited", "invited", "invitation-withdrawn", "enrolled")
		w.expectText(w.Must("events")+w.Must("status", "-o", "json")+w.bundle(), nil, []string{token.Token})
	})
}

func TestOfTwoMachinesWithOneInvitationOneJoins(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		invitation, _ := cloudinit.FindInvitation(w.invite("db-1"))
		names, results := []string{"one", "other"}, make(chan error)
		for _, name := range names {
			w.runInvitation(name, "true")
		}
		for _, name := range names {
			conn := w.dial(name, "prod-cp-1", w.newKey(), nil)
			request := &hkctlv1.EnrolRequest{
				Token: invitation.Token, CertificateRequest: conn.request(),
				Machine: &hkctlv1.MachineFacts{Arch: hkctlv1.Arch_ARCH_AMD64, LocalIpv4: w.server(name).PublicIPv4.String()},
			}
			go func() {
				_, err := hkctlv1.NewEnrolmentServiceClient(conn).Enrol(w.t.Context(), request)
				if err == nil { // Its reply may have been lost.
					_, err = hkctlv1.NewEnrolmentServiceClient(conn).Enrol(w.t.Context(), request)
				}
				results <- err
			}()
		}
		if first, second := <-results, <-results; (first == nil) == (second == nil) {
			w.t.Errorf("got %v and %v, want one refusal", first, second)
		}
	})
}

func TestInvitationEndsWithWhatItRestsOn(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		command := w.elsewhere(w.grant("dana", "--role", "admin")).invite("db-1")
		w.Must("access", "revoke", "dana", "--yes")
		w.expectTurnedAway(command, "no such invitation")

		command = w.invite("db-1")
		w.expectText(w.planOf(cluster(1, 1, publicOnly)), []string{"invitation", "db-1"}, nil)
		w.Apply(cluster(1, 1, publicOnly))
		w.Apply(withMetal(1, ""))
		w.expectTurnedAway(command, "no such invitation")

		w.invite("db-1")
		w.Must("rotate", "ca", "--yes")
		w.expectText(w.Must("status"), nil, []string{"db-1"})
	})
}

func TestExternalNodeIsLikeAnyOther(t *testing.T) {
	inWorld(t, func(w world) {
		const keys = ", labels: {tier: metal}, taints: ['db=true:NoSchedule'], node: {files: [{path: /etc/motd.d/db, content: hello}]}"
		w.Apply(withMetal(1, keys, "k3s: {version: v1.33}"))
		w.joinMetal("db-1")
		if n, object := w.status().Node("db-1"), w.kubeNode("db-1"); !n.External || n.ServerID != 0 || object.Labels["tier"] != "metal" || len(object.Taints) == 0 {
			w.t.Errorf("got %+v and %+v", n, object)
		}
		w.WriteFile("cluster.yaml", w.Must("config", "export"))
		w.expectNoChanges()
		w.expectText(w.Must("exec", "db-1", "--", "cat", "/etc/motd.d/db"), []string{"hello"}, nil)
		w.expectText(w.Must("logs", "db-1", "-u", "k3s-agent"), []string{"k3s"}, nil)
		w.Fault("stop-unit", "db-1")
		w.Eventually("k3s is started again", func() bool { return len(w.repairs("db-1")) > 0 })
		w.awaitReady()

		w.Apply(withMetal(1, keys, "k3s: {version: v1.34}"))
		if version := w.status().Node("db-1").K3sVersion; !strings.HasPrefix(version, "v1.34") {
			w.t.Errorf("it runs %s", version)
		}
		w.Must("node", "update", "db-1", "--yes")
		w.Must("node", "reboot", "db-1", "--yes")
		w.Must("rotate", "all", "--yes")
		w.awaitReady()
		w.mentions(w.fails(2, "node-task-refused", "node", "replace", "db-1", "--yes"), "external machine")
		w.expectNoChanges()
	})
}

func TestNothingAtHetznerConcernsAnExternalNode(t *testing.T) {
	inWorld(t, func(w world) {
		const replacesDead = "rollout: {replace_dead_workers: {enabled: true, after: 5m}}"
		w.Apply(withMetal(1, "", replacesDead))
		w.joinMetal("db-1")
		otherSystem := strings.Replace(withMetal(1, "", replacesDead, "os: leapmicro"), "name: cp,", "name: cp, os: microos,", 1)
		w.expectText(w.planOf(otherSystem), []string{"prod-general-1"}, []string{"db-1"})
		w.WriteFile("cluster.yaml", withMetal(1, "", replacesDead))

		w.Fault("power-off", "db-1")
		time.Sleep(8 * time.Minute)
		if f := w.onlyError("node-unreachable"); f.Node != "db-1" || strings.Contains(f.Fix, "replace") || strings.Contains(f.Fix, "hetzner") {
			w.t.Errorf("got %+v", f)
		}
		w.expect("taken for gone, or queued", append(w.nodesWith("server-gone"), w.nodesWith("node-queued")...))
		w.expectNoChanges()
		w.Fault("power-on", "db-1")
		w.awaitReady()
	})
}

func TestExternalNodeIsRemovedCleanAndCanJoinAgain(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		w.joinMetal("db-1")
		w.expectText(w.Must("node", "remove", "db-1", "--yes"), []string{"Done"}, []string{"count"})
		w.expectClean("db-1")
		w.expectNoNode("db-1")
		w.expectNoChanges()

		w.joinMetal("db-1")
		time.Sleep(time.Minute)
		w.expect("removed", w.nodesWith("node-removed"), "db-1")
		w.WriteFile("cluster.yaml", cluster(1, 1, publicOnly))
		w.mentions(w.fails(2, "delete-not-allowed", "apply", "--yes"), "db-1")
		w.Apply(cluster(1, 1, publicOnly), "--allow-delete")
		w.expectClean("db-1")
		w.expectNoNode("db-1")
		w.expect("not cleaned", w.nodesWith("machine-abandoned"))
	})
}

func TestPoolChangesBetweenCloudAndExternal(t *testing.T) {
	inWorld(t, func(w world) {
		inCloud := cluster(1, 1, "  - {name: metal, type: cx23, location: fsn1}", publicOnly)
		w.Apply(inCloud)
		w.Apply(withMetal(1, ""), "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-1")
		w.joinMetal("db-1")
		w.Apply(inCloud, "--allow-delete")
		w.expectServers("prod-cp-1", "prod-general-1", "prod-metal-2")
		w.expectClean("db-1")
		w.expectNoChanges()
	})
}

func TestUnreachableMachineIsRevokedAndKeptOut(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		w.joinMetal("db-1")
		w.Fault("power-off", "db-1")
		time.Sleep(2 * time.Minute)
		result := w.Hkctl(w.t.Context(), "node", "remove", "db-1", "--yes")
		if result.Status != 0 {
			w.t.Fatalf("%+v", result)
		}
		w.expectText(result.Stderr, []string{"machine-not-clean", "join token", "hk-agent leave"}, nil)
		w.Fault("power-on", "db-1")
		time.Sleep(2 * time.Minute)
		w.expectNoNode("db-1")
		w.expectText(w.Must("destroy", "--yes", "-o", "json"), []string{"machine-not-clean", "db-1"}, nil)
	})
}

func TestDestroyCleansExternalMachines(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		w.joinMetal("db-1")
		w.joinMetal("db-2")
		w.Fault("partition", "db-2")
		w.expectText(w.Hkctl(w.t.Context(), "destroy").Stderr, []string{"2 external machines", "db-1"}, nil)
		left := decode[scenarios.Report](w, w.Must("destroy", "--yes", "-o", "json")).Findings
		if len(left) != 1 || !strings.HasPrefix(left[0].Message, "db-2") {
			w.t.Errorf("got %+v, want only db-2 named", left)
		}
		w.expectClean("db-1")
		w.expectServers()
	})
}

func TestDestroyOfADeadClusterNamesItsExternalPools(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		w.Fault("power-off", "prod-cp-1")
		w.expectText(w.Must("destroy", "--yes", "-o", "json"), []string{"machine-not-clean", "pool metal", "hk-agent leave"}, nil)
	})
}

func TestExternalNodeThroughRestores(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(withMetal(1, ""))
		w.joinMetal("db-1")
		open := w.invite("db-2")
		name := w.backUp()
		w.Must("restore", name, "--yes")
		w.awaitReady()

		w.Must("node", "uninvite", "db-2")
		w.Fault("delete-server", "prod-cp-1")
		w.expectSaid(w.restored(name), "hkctl node approve db-1")
		w.expectTurnedAway(open, "no such invitation")
		if w.onlyError("node-unconfirmed"); w.status().Node("db-1").Connected {
			w.t.Error("its key counts with no approval")
		}
		w.Must("node", "approve", "db-1")
		w.awaitReady()
		w.expectNoChanges()
	})
}
