package finding

import hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"

// Why a rollout stops or does not start.
var (
	RolloutFailed = define(Kind{Code: "rollout-failed", Area: AreaController, Blocking: true,
		Cause: "A node did not come back healthy from a change. It was put back where that is safe, and no other node was started on.",
		Fix:   "Correct the cluster file and apply, or try again with `hkctl rollout resume`."})
	RolloutGated = define(Kind{Code: "rollout-gated", Area: AreaController, Blocking: true,
		Cause: "Disrupting the next node would break etcd's quorum or the disruption budget, because other nodes are down or a replacement has not come up.",
		Fix:   "Mend or replace those nodes or, if they are workers, raise `rollout.max_unavailable`; then run `hkctl rollout resume`. To give up, run `hkctl rollout cancel`."})
	RolloutPaused = define(Kind{Code: "rollout-paused", Area: AreaController, Blocking: true,
		Cause: "A change waits for a rollout that an operator paused.",
		Fix:   "Run `hkctl rollout resume`."})
	DrainBlocked = define(Kind{Code: "drain-blocked", Area: AreaController, Blocking: true,
		Cause: "A disruption budget or a local volume kept pods on a node past `rollout.drain_timeout`. The node was uncordoned.",
		Fix:   "Scale the workload up, relax its budget or move its volume; then run `hkctl rollout resume`. To give up, run `hkctl rollout cancel`."})
	LastReplica = define(Kind{Code: "longhorn-last-replica", Area: AreaController, Blocking: true,
		Cause: "The node to be deleted holds the only healthy replica of a Longhorn volume.",
		Fix:   "Request the node's eviction in Longhorn, or add a replica; then run `hkctl rollout resume`."})
	OperationFailed = define(Kind{Code: "operation-failed", Area: AreaController, Blocking: true,
		Cause: "A one-time operation on a node failed, such as a snapshot or an OS update.",
		Fix:   "Read its output here, and `hkctl logs NODE -u hk-agent`."})
	TaskRefused = define(Kind{Code: "node-task-refused", Area: AreaController, Blocking: true,
		Cause: "The node cannot be rebooted, updated or replaced as it is: it is the only control plane, or has not joined.",
		Fix:   "To replace the only control plane, first grow its pool to three, or use `hkctl restore`."})
)

// StopsRollout reports whether a finding is the one that a rollout stopped with.
func StopsRollout(f *hkctlv1.Finding) bool {
	return RolloutFailed.Is(f) || RolloutGated.Is(f) || DrainBlocked.Is(f) || LastReplica.Is(f) || SoldOut.Is(f) || LossNotApproved.Is(f) && f.GetNode() != ""
}
