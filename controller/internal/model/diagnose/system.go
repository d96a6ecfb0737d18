package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	// Below this, neither etcd nor an image pull works.
	minFreeBytes = 64 << 20
	// A Lease lasts 15 seconds, and a loaded machine's report may be late by several.
	maxSkew = 30 * time.Second
	// Hetzner may attach a new server's interface or volume well after it has booted.
	attachWithin = time.Minute
	// Loading a policy module holds the lock for tens of seconds.
	selinuxLockWithin = 45 * time.Second
	// A repair is a finding from this many times on, until it has held for repairHolds.
	repairRepeats = 3
	repairHolds   = 90 * time.Second
	// execFailure is systemd's status for a program that it could not execute.
	execFailure = 203
)

// system looks at the machine below k3s.
func (s subject) system() finding.List {
	// Almost any step fails on a full disk.
	if full := s.fullDisk(); full != nil {
		// Nothing on a new server will free the space.
		full[0].Blocking = !s.joined()
		return full
	}
	found := slices.Concat(s.clockSkew(), s.problems(), s.failedHooks())
	if !found.HasError() {
		found = append(found, s.execFailures()...)
	}
	if !found.HasError() {
		found = append(found, s.repeatedRepairs()...)
	}
	return slices.Concat(found, s.memory(), s.otherUnits(), s.agentWarnings())
}

func (s subject) age(since interface{ AsTime() time.Time }) time.Duration {
	return s.agent.Now(s.Now).Sub(since.AsTime())
}

func (s subject) fullDisk() finding.List {
	for _, disk := range s.agent.Health.GetDisks() {
		if disk.GetTotalBytes() > 0 && disk.GetFreeBytes() < min(minFreeBytes, disk.GetTotalBytes()/20) {
			return one(finding.DiskFull.Newf("%s on %s is full", disk.GetPath(), s.name), mebibytes(disk.GetFreeBytes())+" free of "+mebibytes(disk.GetTotalBytes()))
		}
	}
	for _, problem := range s.agent.Health.GetProblems() {
		if problem.GetCause() == hkctlv1.Cause_CAUSE_DISK_FULL {
			return one(finding.DiskFull.Newf("%s has no space left for %s", s.name, cmp.Or(problem.GetSubject(), problem.GetStep())), problem.GetError())
		}
	}
	return nil
}

func (s subject) clockSkew() finding.List {
	skew, direction := s.agent.Now(s.Now).Sub(s.Now), "ahead of"
	if skew < 0 {
		direction = "behind"
	}
	if skew.Abs() < maxSkew {
		return nil
	}
	return one(finding.ClockSkew.Newf("the clock of %s is %s %s the controller's", s.name, skew.Abs().Round(10*time.Second), direction))
}

type problemRule struct {
	kind finding.Kind
	// says takes the node and the problem's subject.
	says  string
	grace time.Duration
	// bootGrace replaces grace on a node that has not joined yet.
	bootGrace time.Duration
}

// retried is how long the agent's own retries get before a failure is named.
const retried = 4 * time.Second

var problemRules = map[hkctlv1.Cause]problemRule{
	hkctlv1.Cause_CAUSE_DNS:                  {kind: finding.DNSFailing, says: "%s cannot resolve %s", grace: retried},
	hkctlv1.Cause_CAUSE_UNREACHABLE:          {kind: finding.DownloadUnreachable, says: "%s cannot reach %s", grace: retried},
	hkctlv1.Cause_CAUSE_REFUSED:              {kind: finding.DownloadRefused, says: "%s is refused %s", grace: retried},
	hkctlv1.Cause_CAUSE_CHECKSUM:             {kind: finding.DownloadCorrupt, says: "%s got the wrong content for %s", grace: retried},
	hkctlv1.Cause_CAUSE_NO_PRIVATE_INTERFACE: {kind: finding.PrivateInterfaceMissing, says: "%s has no interface for its private address %s", grace: retried, bootGrace: attachWithin},
	hkctlv1.Cause_CAUSE_NO_DEVICE:            {kind: finding.VolumeMissing, says: "%s has no device %s", grace: retried, bootGrace: attachWithin},
	hkctlv1.Cause_CAUSE_MOUNT_HIDES_FILES:    {kind: finding.MountHidesFiles, says: "%s does not mount a volume on %s, which holds files", grace: retried},
	hkctlv1.Cause_CAUSE_SELINUX_BUSY:         {kind: finding.SELinuxBusy, says: "%s cannot take SELinux's lock for %s", grace: selinuxLockWithin},
	hkctlv1.Cause_CAUSE_NO_SELINUX_POLICY:    {kind: finding.SELinuxPolicyMissing, says: "the SELinux policy on %s has no label for %s"},
}

func (s subject) problems() finding.List {
	var found finding.List
	for _, problem := range s.agent.Health.GetProblems() {
		rule, known := problemRules[problem.GetCause()]
		subject := cmp.Or(problem.GetSubject(), problem.GetStep())
		if !known {
			rule, subject = problemRule{kind: finding.StepFailing, says: "the agent on %s fails at the step %q", grace: retried, bootGrace: attachWithin / 2}, problem.GetStep()
		}
		grace := rule.grace
		if !s.joined() {
			grace = max(grace, min(rule.bootGrace, s.Spec.Controller.BootTimeout.Std()))
		}
		if s.age(problem.GetSince()) >= grace && !found.Has(rule.kind) {
			f := rule.kind.Newf(rule.says, s.name, subject)
			// A node that already runs can do without the download for now.
			f.Blocking = f.GetBlocking() || !s.joined() && s.age(problem.GetSince()) > grace+min(hopelessAfter, s.Spec.Controller.BootTimeout.Std())
			found = append(found, one(f, append([]string{problem.GetStep() + ": " + problem.GetError()}, problem.GetOutput()...)...)...)
		}
	}
	if found.Has(finding.DNSFailing) {
		found = slices.DeleteFunc(found, finding.DownloadUnreachable.Is)
	}
	return found
}

func (s subject) failedHooks() finding.List {
	for _, result := range s.agent.Health.GetOperations() {
		if result.GetState() != hkctlv1.OperationState_OPERATION_STATE_FAILED {
			continue
		}
		for _, operation := range s.Desired(s.name).GetOperations() {
			if hook := operation.GetRunHook(); hook != nil && operation.GetId() == result.GetId() {
				return one(finding.HookFailed.Newf("the hook %s failed on %s: %s", hook.GetName(), s.name, result.GetError()), result.GetOutput()...)
			}
		}
	}
	return nil
}

// execFailures joins systemd's 203/EXEC, which gives no reason, to the SELinux denial that does.
func (s subject) execFailures() finding.List {
	for _, unit := range s.agent.Health.GetUnits() {
		if unit.GetExitStatus() != execFailure || unit.GetActiveState() == "active" || unit.GetSubState() == "start" ||
			unit.GetWaitingFor() != "" || s.age(unit.GetSince()) < blip {
			continue
		}
		state := fmt.Sprintf("%s: status=203/EXEC", unit.GetName())
		if denial := s.execDenial(); denial != nil {
			return one(finding.ExecDenied.Newf("SELinux keeps %s from starting on %s: %s is labelled %s", unit.GetName(), s.name, denial.GetName(), denial.GetTargetContext()), state, denial.GetLine())
		}
		return one(finding.ExecFailed.Newf("systemd cannot execute the program of %s on %s", unit.GetName(), s.name), append([]string{state}, s.lastLines(3)...)...)
	}
	return nil
}

func (s subject) execDenial() *hkctlv1.Denial {
	for _, denial := range slices.Backward(s.agent.Health.GetDenials()) {
		name := path.Base(denial.GetName())
		if strings.Contains(denial.GetPermission(), "execute") && (name == path.Base(layout.K3sBinary) || name == layout.ControllerProgram) {
			return denial
		}
	}
	return nil
}

func (s subject) repeatedRepairs() finding.List {
	for _, repair := range s.agent.Health.GetRepairs() {
		if repair.GetCount() >= repairRepeats && s.age(repair.GetLast()) < repairHolds {
			f := finding.RepairRepeating.Newf("the agent on %s keeps repairing %s (%s)", s.name, repair.GetSubject(), repair.GetKind())
			evidence := []string{fmt.Sprintf("%d times; last found: %s", repair.GetCount(), repair.GetFound())}
			if denial := s.execDenial(); denial != nil {
				evidence = append(evidence, denial.GetLine())
			}
			return one(f, evidence...)
		}
	}
	return nil
}

func (s subject) memory() finding.List {
	kills := s.agent.Health.GetOomKills()
	unit := s.agent.K3s()
	harmed := unit.GetResult() == "oom-kill" && unit.GetActiveState() != "active" ||
		slices.ContainsFunc(kills, func(kill string) bool { return strings.Contains(kill, "k3s") }) && unit.GetActiveState() != "active"
	if len(kills) == 0 && !harmed {
		return nil
	}
	f := finding.OutOfMemory.Newf("%s ran out of memory, of which it has %s", s.name, mebibytes(s.agent.Health.GetMemoryTotalBytes()))
	if !harmed {
		f.Severity = hkctlv1.Severity_SEVERITY_WARNING
	}
	return one(f, kills[max(len(kills)-3, 0):]...)
}

func (s subject) otherUnits() (found finding.List) {
	for _, unit := range s.agent.Health.GetUnits() {
		if unit != s.agent.K3s() && unit.GetActiveState() != "active" && unit.GetExitStatus() != execFailure &&
			(unit.GetRecentRestarts() >= restartLoop || unit.GetActiveState() == "failed" && s.age(unit.GetSince()) > blip) {
			f := finding.UnitFailing.Newf("%s does not stay up on %s", unit.GetName(), s.name)
			f.Fix = finding.Fill(f.GetFix(), s.name, unit.GetName())
			found = append(found, one(f, unitState(unit))...)
		}
	}
	return found
}

func (s subject) agentWarnings() finding.List {
	var found finding.List
	if rejected := s.agent.Health.GetRejectedAgentVersion(); rejected != "" && rejected == s.GetPrograms().GetVersion() {
		f := finding.AgentUpdateRejected.Newf("the agent on %s stays at %s, since %s was rejected", s.name, s.agent.Health.GetAgentVersion(), rejected)
		if reason := s.agent.Health.GetRejectedAgentReason(); reason != "" {
			f.Message += ": " + reason
		}
		found = append(found, f)
	}
	if update := s.agent.Health.GetControllerUpdate(); update.GetStep() == hkctlv1.ControllerUpdateStep_CONTROLLER_UPDATE_STEP_PUT_BACK {
		// The cluster is served as before, so it stops only the update.
		f := finding.ControllerPutBack.Newf("controller %s failed on %s, and was put back: %s", update.GetVersion(), s.name, update.GetDetail())
		f.Severity, f.Blocking = hkctlv1.Severity_SEVERITY_WARNING, false
		found = append(found, f)
	}
	if s.agent.Dropped > 0 && s.Now.Sub(s.agent.DroppedAt) < 10*time.Minute {
		found = append(found, one(finding.JournalDropped.Newf("%s logs more than the controller keeps", s.name), fmt.Sprintf("%d lines dropped", s.agent.Dropped))...)
	}
	return found
}

func unitState(unit *hkctlv1.UnitHealth) string {
	return fmt.Sprintf("%s is %s (%s); last result %s, status %d; %d restarts in five minutes",
		unit.GetName(), unit.GetActiveState(), unit.GetSubState(), unit.GetResult(), unit.GetExitStatus(), unit.GetRecentRestarts())
}
