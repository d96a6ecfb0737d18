package diagnose

import (
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// comebackWithin is how long a node that has joined may be out of service with no work to explain it.
	comebackWithin = time.Minute
	// takeoverWithin is the longest that a healthy cluster is without an active controller.
	takeoverWithin = 30 * time.Second
	// firstLookWithin is how long a controller that has taken over needs to find the faults that its predecessor knew.
	firstLookWithin = 10 * time.Second
	// stalledAfter is the deadline of any wait that has none of its own.
	stalledAfter = 30 * time.Minute
	// cureShowsWithin is how long an agent and its k3s take to try again, and show that a fault has been mended.
	cureShowsWithin = 30 * time.Second
	// namedWaits is how many nodes are named in what the cluster waits for.
	namedWaits = 5
)

// Account is what the controller's parts say of themselves.
type Account struct {
	Findings   finding.List
	WaitingFor []string
	// Busy says what is being done to each node, by name.
	Busy   map[string]string
	Nodes  []*hkctlv1.NodeStatus
	Addons []*hkctlv1.AddonStatus
	// Attempt is the last apply that every part has looked at.
	Attempt uint64
}

// Verdict is whether all is well, and all that keeps it from being so.
type Verdict struct {
	Outcome    hkctlv1.Verdict
	Findings   finding.List
	WaitingFor []string
}

// Judge gives the verdict that status, doctor, apply and the metrics report. It remembers how long each thing has been wrong.
type Judge struct {
	// outSince holds when each node went out of service with no work to explain it.
	outSince map[string]time.Time
	// waits have been the same since waitsSince.
	waits      []string
	waitsSince time.Time
	// faults are the nodes' at the last look, and faultsBefore those at the moment of the last apply.
	faults, faultsBefore map[nodeFault]bool
	attempt              uint64
	attemptAt            time.Time
}

type nodeFault struct{ node, code string }

// Verdict starts from what must be true: a controller is active, Kubernetes answers, the load balancers
// exist, every node serves, and no workflow has anything left to do. Whatever is not is a finding, or a wait with a deadline.
func (j *Judge) Verdict(e *Evidence, account Account) Verdict {
	found := slices.Concat(e.Cluster(account.Findings, account.Busy), e.goneBalancers(account.Addons), e.changedBalancers(account.Addons), e.standing())
	j.awaitCures(e, found, account.Findings)
	overdue, waits, nodesUnsure := j.judgeNodes(e, account)
	v := Verdict{Findings: append(found, overdue...), WaitingFor: slices.Concat(waits, account.WaitingFor)}
	switch {
	case !e.Standing.Active:
		v.WaitingFor = slices.Insert(v.WaitingFor, 0, "a controller to take over")
	case len(v.WaitingFor) > 0:
	case !e.Kubernetes.Up:
		v.WaitingFor = []string{"the Kubernetes API"}
	case e.Recovering() || account.Attempt != e.GetAttempt():
		v.WaitingFor = []string{"the controller to look at the last apply"}
	case len(e.Shortfalls()) > 0:
		v.WaitingFor = []string{"new servers to be ordered"}
	}
	v.Findings = append(v.Findings, j.stalled(e, v)...)

	newcomer := e.Founded() && e.Now.Sub(e.Standing.Changed) < firstLookWithin
	switch {
	case v.Findings.HasError():
		v.Outcome = hkctlv1.Verdict_VERDICT_FAULTY
	case len(v.WaitingFor) == 0:
		v.Outcome = hkctlv1.Verdict_VERDICT_READY
	case nodesUnsure, !e.Standing.Active, newcomer, !e.Kubernetes.Up && !e.workExplainsAPI():
		v.Outcome = hkctlv1.Verdict_VERDICT_UNSURE
	default:
		v.Outcome = hkctlv1.Verdict_VERDICT_WORKING
	}
	return v
}

func (e *Evidence) standing() finding.List {
	switch {
	case e.GetDestroying():
		return one(finding.Frozen.Newf("the cluster is being destroyed"))
	case !e.Standing.Active && e.Now.Sub(e.Standing.Changed) > takeoverWithin:
		return one(finding.NoActiveController.Newf("no controller is active, so the cluster can be looked at but not changed"))
	}
	return nil
}

// goneBalancers leaves out one that an apply is replacing, and one that its add-on already reports.
func (e *Evidence) goneBalancers(addons []*hkctlv1.AddonStatus) (found finding.List) {
	replacing := e.Standing.Active && e.HetznerChecked != e.GetAttempt()
	if e.GoneBalancers[e.GetInfrastructure().GetApiLoadBalancer().GetId()] && !replacing {
		found = append(found, finding.BalancerGone("the API"))
	}
	for _, addon := range addons {
		if addon.GetReady() && e.GoneBalancers[addon.GetBalancerId()] {
			f := finding.BalancerGone(addon.GetName())
			f.Addon = addon.GetName()
			found = append(found, f)
		}
	}
	return found
}

// changedBalancers leaves out one that its add-on already reports.
func (e *Evidence) changedBalancers(addons []*hkctlv1.AddonStatus) (found finding.List) {
	if e.BalancerRepairs.Attempt != e.GetAttempt() {
		return nil
	}
	if needed := e.BalancerRepairs.Needed[e.GetInfrastructure().GetApiLoadBalancer().GetId()]; len(needed) > 0 {
		found = append(found, finding.BalancerChanged("the API", needed))
	}
	for _, addon := range addons {
		if needed := e.BalancerRepairs.Needed[addon.GetBalancerId()]; len(needed) > 0 && addon.GetReady() {
			f := finding.BalancerChanged(addon.GetName(), needed)
			f.Addon = addon.GetName()
			found = append(found, f)
		}
	}
	return found
}

// awaitCures keeps a node's fault from stopping an apply that came after it, for a while. The operator may have just mended it.
func (j *Judge) awaitCures(e *Evidence, found, reported finding.List) {
	if j.attempt != e.GetAttempt() {
		j.attempt, j.attemptAt, j.faultsBefore = e.GetAttempt(), e.Now, j.faults
	}
	j.faults = map[nodeFault]bool{}
	for _, f := range found {
		if fault := (nodeFault{f.GetNode(), f.GetCode()}); fault.node != "" && !slices.Contains(reported, f) {
			j.faults[fault] = true
			f.Blocking = f.GetBlocking() && (!j.faultsBefore[fault] || e.Now.Sub(j.attemptAt) > cureShowsWithin)
		}
	}
}

// stalled is the deadline of last resort. Tasks and operations have their own, which the file may make longer.
func (j *Judge) stalled(e *Evidence, v Verdict) finding.List {
	if !slices.Equal(j.waits, v.WaitingFor) || len(v.WaitingFor) == 0 || j.attemptAt.After(j.waitsSince) {
		j.waits, j.waitsSince = v.WaitingFor, e.Now
	}
	if e.Now.Sub(j.waitsSince) < max(stalledAfter, 3*e.Spec.Controller.BootTimeout.Std()) || v.Findings.HasError() ||
		len(e.GetRollout().GetTasks()) > 0 || slices.ContainsFunc(e.SortedNodes(), e.runsOperation) {
		return nil
	}
	return one(finding.Stalled.Newf("nothing has moved since %s", clock(j.waitsSince)), v.WaitingFor...)
}

func (e *Evidence) runsOperation(n *hkctlv1.NodeRecord) bool {
	return slices.ContainsFunc(e.Agents[n.GetName()].Health.GetOperations(), func(result *hkctlv1.OperationResult) bool {
		return result.GetState() == hkctlv1.OperationState_OPERATION_STATE_RUNNING
	})
}
