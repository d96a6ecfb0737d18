package record

import (
	"cmp"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// RotationPrefix starts the IDs of the operations that rotate k3s's token and CAs.
const RotationPrefix = "rotate-"

// k3sCASteps replace k3s's CAs, in this order.
var k3sCASteps = []hkctlv1.RotationStep{
	hkctlv1.RotationStep_ROTATION_STEP_TRUST_K3S_CAS, hkctlv1.RotationStep_ROTATION_STEP_USE_K3S_CAS,
	hkctlv1.RotationStep_ROTATION_STEP_DROP_K3S_CAS, hkctlv1.RotationStep_ROTATION_STEP_CONFIRM_K3S_CAS,
}

// RotatesK3sCAs reports whether a rotation of k3s's CAs is queued or under way.
func RotatesK3sCAs(r *hkctlv1.Record) bool {
	return slices.Contains(r.GetRotation().GetSteps(), hkctlv1.RotationStep_ROTATION_STEP_CONFIRM_K3S_CAS)
}

// RotatesK3sTokens reports whether a rotation of k3s's tokens is queued or under way.
func RotatesK3sTokens(r *hkctlv1.Record) bool {
	return r.GetSecrets().GetK3SRotation() != nil || slices.Contains(r.GetRotation().GetSteps(), hkctlv1.RotationStep_ROTATION_STEP_K3S_TOKENS)
}

// QueueRotation adds the steps that are not queued yet, and keeps a backup as the last.
func QueueRotation(r *hkctlv1.Record, actor string, steps ...hkctlv1.RotationStep) {
	const backup = hkctlv1.RotationStep_ROTATION_STEP_BACKUP
	EndRotationStep(r, backup)
	if r.Rotation == nil {
		r.Rotation = &hkctlv1.Rotation{RequestedBy: actor}
	}
	for _, step := range slices.Concat(steps, []hkctlv1.RotationStep{backup}) {
		if !slices.Contains(r.Rotation.Steps, step) {
			r.Rotation.Steps = append(r.Rotation.Steps, step)
		}
	}
}

// QueueK3sCARotation queues the steps that replace k3s's CAs, in place of any that are left of an earlier try.
func QueueK3sCARotation(r *hkctlv1.Record, actor string) {
	for _, step := range k3sCASteps {
		EndRotationStep(r, step)
	}
	QueueRotation(r, actor, k3sCASteps...)
	r.Rotation.K3SCasId = ""
}

// QueueEveryRotation queues what `rotate all` does, once the backup key is replaced.
func QueueEveryRotation(r *hkctlv1.Record, actor string) {
	QueueRotation(r, actor, hkctlv1.RotationStep_ROTATION_STEP_CA, hkctlv1.RotationStep_ROTATION_STEP_RECORD_KEY)
	if len(r.GetPoolTokens()) > 0 {
		QueueRotation(r, actor, hkctlv1.RotationStep_ROTATION_STEP_POOL_TOKENS)
	}
	QueueRotation(r, actor, hkctlv1.RotationStep_ROTATION_STEP_K3S_TOKENS)
	QueueK3sCARotation(r, actor)
	r.Rotation.All = true
}

// EndRotationStep takes a step from the queue, and reports whether it was there.
func EndRotationStep(r *hkctlv1.Record, step hkctlv1.RotationStep) bool {
	i := slices.Index(r.GetRotation().GetSteps(), step)
	if i < 0 {
		return false
	}
	if r.Rotation.Steps = slices.Delete(r.Rotation.Steps, i, i+1); len(r.Rotation.Steps) == 0 {
		r.Rotation = nil
	}
	return true
}

// DropRotationOperations takes a rotation's operation from every node.
func DropRotationOperations(r *hkctlv1.Record) {
	for _, n := range r.GetNodes() {
		node.DropOperations(n, RotationPrefix)
	}
}

// RepeatRotations is for a restore that has just been recorded. Its snapshot brings back k3s's
// token and CAs of the backup's time, so those that were replaced since are replaced again.
func RepeatRotations(r *hkctlv1.Record) {
	restore := r.GetRecovery()
	cas := RotatesK3sCAs(r) || r.GetK3SCasRotatedAt().AsTime().After(restore.GetBackupTime().AsTime())
	tokens := restore.GetPreviousK3SServerPassword() != r.GetSecrets().GetK3SServerPassword()
	if r.GetSecrets().GetK3SRotation().GetNextServerPassword() != "" {
		r.Secrets.K3SRotation, tokens = nil, true
	}
	DropRotationOperations(r)
	// The tokens go first, since the server's is enough to fetch the CAs' keys.
	if tokens {
		QueueRotation(r, "", hkctlv1.RotationStep_ROTATION_STEP_K3S_TOKENS)
	}
	if cas {
		QueueK3sCARotation(r, "")
	}
}

// OtherK3sToken returns the second server password that etcd may be under during a rotation, or "".
func (v *View) OtherK3sToken() string {
	state := v.GetSecrets().GetK3SRotation()
	return cmp.Or(state.GetNextServerPassword(), state.GetPreviousServerPassword())
}

// RecordKeys returns the keys that the shared record is sealed with, or soon will be.
func RecordKeys(r *hkctlv1.Record) [][]byte {
	keys := [][]byte{r.GetSecrets().GetRecordKey(), r.GetSecrets().GetNextRecordKey()}
	return slices.DeleteFunc(keys, func(key []byte) bool { return len(key) == 0 })
}

// ReplaceBackupKey has later backups encrypted for a new key, and keeps the old one for the earlier backups.
func ReplaceBackupKey(r *hkctlv1.Record, key string) {
	if old := r.GetSecrets().GetBackupKey(); old != "" {
		r.Secrets.EarlierBackupKeys = append(r.Secrets.EarlierBackupKeys, old)
	}
	r.Secrets.BackupKey = key
}
