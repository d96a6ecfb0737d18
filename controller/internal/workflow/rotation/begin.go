package rotation

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Selection is the secrets that one request replaces.
type Selection struct {
	// Name says which, in messages.
	Name                                         string
	BackupKey, CA, PoolTokens, K3sTokens, K3sCAs bool
}

// Selections are by the kind in a request.
var Selections = map[hkctlv1.SecretKind]Selection{
	hkctlv1.SecretKind_SECRET_KIND_BACKUP_KEY: {Name: "the backup key", BackupKey: true},
	hkctlv1.SecretKind_SECRET_KIND_CA:         {Name: "hkctl's CA", CA: true},
	hkctlv1.SecretKind_SECRET_KIND_K3S_TOKENS: {Name: "the k3s tokens", K3sTokens: true},
	hkctlv1.SecretKind_SECRET_KIND_K3S_CA:     {Name: "k3s's CAs", K3sCAs: true},
	hkctlv1.SecretKind_SECRET_KIND_ALL:        {Name: "all secrets", BackupKey: true, CA: true, PoolTokens: true, K3sTokens: true, K3sCAs: true},
}

func (s Selection) isAll() bool { return s.K3sTokens && s.K3sCAs }

// underWay reports whether asking for the selection again only resumes it.
func (s Selection) underWay(r *hkctlv1.Record) bool {
	if s.isAll() {
		return r.GetRotation().GetAll() && record.RotatesK3sCAs(r)
	}
	return s.K3sTokens && record.RotatesK3sTokens(r) || s.K3sCAs && record.RotatesK3sCAs(r)
}

// Begin queues a rotation, or resumes the one under way.
func Begin(ctx context.Context, shared *clusterstate.Shared, actor string, selection Selection) (*hkctlv1.RotateResponse, error) {
	w, reply := shared.World(), new(hkctlv1.RotateResponse)
	backupKey, err := pki.NewBackupKey()
	if err != nil {
		return nil, err
	}
	restarts := selection.K3sTokens || selection.K3sCAs
	err = shared.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if r.GetFormat() < record.Format {
			f := finding.RotationRefused.Newf("%s cannot be rotated before the cluster's update is finished", selection.Name)
			f.Fix = "Run `hkctl apply`."
			return finding.Refusal(f)
		}
		if reason := obstacle(w); reason != "" && restarts && !record.RotatesK3sTokens(r) && !record.RotatesK3sCAs(r) {
			return finding.Refusal(finding.RotationRefused.Newf("%s cannot be rotated now: %s", selection.Name, reason))
		}
		if reply.Repeated = selection.underWay(r); !reply.GetRepeated() {
			selection.queue(r, actor, backupKey)
		}
		if restarts {
			taskqueue.ClearHalt(r)
		}
		reply.Attempt = record.Retry(r)
		return nil
	})
	switch {
	case err != nil:
	case reply.GetRepeated():
		shared.Events.Auditf(actor, "rotation-resumed", "", "%s resumed the rotation of %s", actor, selection.Name)
	default:
		shared.Events.Auditf(actor, "rotation-begun", "", "%s began to rotate %s", actor, selection.Name)
	}
	return reply, err
}

// queue puts first what would reveal the others: the backup key, then hkctl's CA, then k3s's server token.
func (s Selection) queue(r *hkctlv1.Record, actor, backupKey string) {
	if s.BackupKey {
		record.ReplaceBackupKey(r, backupKey)
		record.QueueRotation(r, actor)
	}
	if s.CA {
		record.QueueRotation(r, actor, stepCA, stepRecordKey)
	}
	if s.PoolTokens && len(r.GetPoolTokens()) > 0 {
		record.QueueRotation(r, actor, stepPoolTokens)
	}
	if s.K3sTokens {
		record.QueueRotation(r, actor, stepK3sTokens)
	}
	if s.K3sCAs {
		record.QueueK3sCARotation(r, actor)
	}
	r.Rotation.All = r.GetRotation().GetAll() || s.isAll()
}
