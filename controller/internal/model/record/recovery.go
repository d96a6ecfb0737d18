package record

import (
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Recovering reports whether a restore or a recovery has begun and not finished. Nothing else changes the cluster meanwhile.
func (v *View) Recovering() bool {
	return v.GetRecovery() != nil && v.GetRecovery().GetStep() != hkctlv1.RecoveryStep_RECOVERY_STEP_DONE
}

// Timeline changes whenever etcd is reset, after which whatever was read from Kubernetes before is void.
func (v *View) Timeline() string {
	if v == nil || v.GetRecovery().GetStep() < hkctlv1.RecoveryStep_RECOVERY_STEP_RESET {
		return ""
	}
	return v.GetRecovery().GetId()
}

// Describes reports whether a node may be given its desired state. After a restore onto new servers the record may be
// older than what a surviving worker runs: until the newest backup is found, and for a pool that even that one lacks.
func (v *View) Describes(n *hkctlv1.NodeRecord) bool {
	if v.GetRecovery() == nil || n.GetRole() != hkctlv1.Role_ROLE_WORKER {
		return true
	}
	return !v.GetRecovery().GetAwaitsBackup() && !v.LacksPoolOf(n)
}

// LacksPoolOf reports whether the revision of a node does not have its pool.
func (v *View) LacksPoolOf(n *hkctlv1.NodeRecord) bool {
	_, cluster := v.Revision(n.GetRevision())
	_, known := cluster.Pool(n.GetPool())
	return !known && n.GetRole() == hkctlv1.Role_ROLE_WORKER
}

// RestoringTaint keeps pods off the new control plane until Kubernetes' data no longer leads to the earlier cluster's resources.
const RestoringTaint = "hkctl/restoring"

// Quarantined reports whether a node that registers now gets RestoringTaint.
func (v *View) Quarantined() bool {
	return v.GetRecovery().GetMoved() && v.GetRecovery().GetStep() < hkctlv1.RecoveryStep_RECOVERY_STEP_REJOIN
}
