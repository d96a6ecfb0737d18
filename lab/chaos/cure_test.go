package chaos

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/scenarios"
)

// ailment is a fault that lasts until the operator does what doctor says.
type ailment struct {
	name string
	// workers and controlPlanes are how many it needs.
	workers, controlPlanes int
	// namedWithin is when doctor must fail at the latest; seenWithin if unset.
	namedWithin time.Duration
	cause       func(r *run, workers, controlPlanes []string)
}

func onWorker(fault string, args ...string) func(*run, []string, []string) {
	return func(r *run, workers, _ []string) { r.mustInject(fault, append([]string{workers[0]}, args...)...) }
}

// onControlPlanes strikes at most so many, the active controller's first.
func onControlPlanes(fault string, count int) func(*run, []string, []string) {
	return func(r *run, _, controlPlanes []string) {
		for _, name := range controlPlanes[:min(count, len(controlPlanes))] {
			r.disturb(name)
			r.mustInject(fault, name)
		}
	}
}

// underReboot asks for a reboot of the worker just after a fault has struck it.
func underReboot(fault string) func(*run, []string, []string) {
	return func(r *run, workers, _ []string) {
		r.mustInject(fault, workers[0])
		r.hkctl("node", "reboot", workers[0], "--yes", "--timeout", "5s")
	}
}

var ailments = []ailment{
	{name: "two control planes are off", controlPlanes: 3, cause: onControlPlanes("power-off", 2)},
	{name: "the active control plane is deleted", controlPlanes: 3, cause: onControlPlanes("delete-server", 1)},
	{name: "the active control plane is off", cause: onControlPlanes("power-off", 1)},
	{name: "every control plane is off", cause: onControlPlanes("power-off", 3)},
	{name: "a control plane's agent hangs", cause: onControlPlanes("stop-agent", 1)},
	{name: "a worker is off", workers: 1, cause: onWorker("power-off")},
	{name: "a worker is deleted", workers: 1, cause: onWorker("delete-server")},
	{name: "a worker is cut off", workers: 1, cause: onWorker("partition")},
	{name: "a worker's k3s hangs", workers: 1, namedWithin: 70 * time.Second, cause: onWorker("k3s-failure", "hangs")},
	{name: "a worker has lost its node password", workers: 1, cause: onWorker("k3s-failure", "node-password")},
	{name: "a reboot waits for a worker whose agent hangs", workers: 1, cause: underReboot("stop-agent")},
	{name: "a drain is blocked", workers: 2, namedWithin: time.Minute, cause: underReboot("stuck-drain")},
	{name: "a rollout is paused", workers: 1, cause: func(r *run, workers, _ []string) {
		r.hkctl("rollout", "pause")
		r.hkctl("node", "restart", workers[0], "--yes")
	}},
}

func (r *run) mustInject(name string, args ...string) {
	if !r.inject(name, args...) {
		r.t.Errorf("the fault %s %v did not strike", name, args)
	}
}

// ail gives a sound cluster a lasting fault. Doctor must name it in time, and the commands in its fixes must cure it.
func (r *run) ail(seed uint64) {
	if !r.recovers() {
		r.breach(doctorIsRight, "doctor does not call a sound cluster ready")
		return
	}
	var workers, controlPlanes []string
	for _, server := range r.ourServers() {
		switch {
		case server.Name == r.record().GetActive():
			controlPlanes = slices.Insert(controlPlanes, 0, server.Name)
		case isControlPlane(server.Name):
			controlPlanes = append(controlPlanes, server.Name)
		case strings.Contains(server.Name, "-general-"):
			workers = append(workers, server.Name)
		}
	}
	possible := slices.DeleteFunc(slices.Clone(ailments), func(a ailment) bool { return len(workers) < a.workers || len(controlPlanes) < a.controlPlanes })
	chosen := possible[seed%uint64(len(possible))]
	r.note("ailment: %s", chosen.name)
	chosen.cause(r, workers, controlPlanes)
	time.Sleep(cmp.Or(chosen.namedWithin, seenWithin))
	document, passed := r.doctor(r.t.Context())
	first := slices.IndexFunc(document.Findings, func(f scenarios.Finding) bool { return f.Severity == "error" })
	if passed || first < 0 {
		r.breach(doctorIsRight, "%s, and doctor says %+v", chosen.name, document)
		return
	}
	for _, command := range commandsIn(document.Findings[first].Fix) {
		if r.follow(command); r.recovers() {
			return
		}
	}
	r.breach(doctorIsRight, "%s, and this fix is no cure: %+v", chosen.name, document.Findings[first])
}

var hkctlCommand = regexp.MustCompile("`hkctl ([^`]+)`")

// commandsIn returns those that change something, in the order in which a fix offers them.
func commandsIn(fix string) (commands [][]string) {
	for _, match := range hkctlCommand.FindAllStringSubmatch(fix, -1) {
		if args := strings.Fields(match[1]); !slices.Contains([]string{"logs", "events", "status", "plan", "doctor"}, args[0]) {
			commands = append(commands, args)
		}
	}
	return commands
}

// follow runs a command as an operator would, who answers yes, and adds the flag that a refusal asks for.
func (r *run) follow(command []string) {
	command = append(command, "--yes")
	if _, refused := r.hkctl(command...).Find("delete-not-allowed"); refused {
		r.hkctl(append(command, "--allow-delete")...)
	}
}

// recovers reports whether doctor and the truth soon agree that all is well.
func (r *run) recovers() bool {
	for deadline := time.Now().Add(90 * time.Second); time.Now().Before(deadline); time.Sleep(5 * time.Second) {
		if document, passed := r.doctor(r.t.Context()); passed && document.Ready && len(r.ills()) == 0 {
			return true
		}
	}
	return false
}
