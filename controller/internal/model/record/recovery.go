package record

import hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"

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
