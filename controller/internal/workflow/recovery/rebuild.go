package recovery

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Rebuilt returns the first record of a server that stands in for every lost
// control plane. Its k3s is held until a restore begins, so it never founds etcd.
// The claim's record says in its Recovery where it came from.
func Rebuilt(in *hkctlv1.ClaimRequest, claimant *hkctlv1.Credential) (*hkctlv1.Record, error) {
	r := in.GetRestored()
	if err := record.Unbundle(r); err != nil {
		return nil, err
	}
	view, err := record.NewView(r, nil)
	switch {
	case err != nil:
		return nil, err
	case !view.Founded() || r.GetClusterId() != in.GetClusterId():
		return nil, errors.New("the claim's record is not that of this cluster, once founded")
	case len(in.GetNodes()) == 0 || !node.IsControlPlane(in.GetNodes()[0]) || in.GetNodes()[0].GetServer() == nil:
		return nil, errors.New("the claim does not name its control plane's server")
	}
	own := in.GetNodes()[0]
	if view.Node(own.GetName()) != nil {
		return nil, fmt.Errorf("the claim's record already has a node named %s", own.GetName())
	}
	if i := slices.IndexFunc(r.GetCredentials(), func(c *hkctlv1.Credential) bool { return slices.Equal(c.GetKeyHash(), claimant.GetKeyHash()) }); i >= 0 {
		claimant = r.GetCredentials()[i]
	}
	node.Expect(own, time.Now(), time.Hour)
	// No backup can show that a credential was not revoked after it, so only the claimant's stays.
	present := &hkctlv1.Record{
		Credentials: []*hkctlv1.Credential{claimant}, Secrets: in.GetSecrets(), Endpoints: in.GetEndpoints(), Infrastructure: in.GetInfrastructure(), Recovery: r.GetRecovery(),
		EarlyNodes: in.GetEarlyNodes(),
	}
	standIn(r, own, present)
	for _, nat := range in.GetNodes()[1:] {
		if node.Adopt(r, nat, view.Current().GetNumber()) {
			node.Expect(r.GetNodes()[nat.GetName()], time.Now(), time.Hour)
		}
	}
	_, err = pki.ClusterCA(r)
	return r, err
}

// standIn edits a backup's record so that one node holds it, and waits for a restore. Present has what is newer than any backup.
func standIn(r *hkctlv1.Record, own *hkctlv1.NodeRecord, present *hkctlv1.Record) {
	origin := present.GetRecovery()
	// What was approved then may have been made again since.
	for _, revision := range r.GetRevisions() {
		revision.ApprovedLosses, revision.DeletableNodes = nil, nil
	}
	taskqueue.DropAll(r)
	r.Alerts = nil // Those of the backup's time have been sent since.
	for _, n := range r.GetNodes() {
		node.DropOperations(n, "") // All of them.
		node.CancelRemoval(n)
		if node.IsControlPlane(n) {
			node.Lose(n)
		}
	}
	node.ForgetAbsent(r, func(n *hkctlv1.NodeRecord) bool { return !origin.GetMoved() && n.GetServer() != nil })
	node.Distrust(r)
	node.StandIn(r, own, record.Current(r).GetNumber())
	node.CarryEarly(r, present.GetEarlyNodes())
	r.Credentials, r.Endpoints, r.Infrastructure, r.Programs = present.GetCredentials(), present.GetEndpoints(), present.GetInfrastructure(), present.GetPrograms()
	r.Secrets.HetznerToken = present.GetSecrets().GetHetznerToken()
	r.Writer, r.Active, r.Destroying, r.Backups, r.Restored = own.GetName(), own.GetName(), false, nil, !origin.GetMoved()
	// As far ahead as a recovery just before may have put what the surviving agents hold.
	r.Sequence = record.NextSequence(max(r.GetSequence(), present.GetSequence()), time.Now().Add(yieldLimit))
	waiting := finding.RecoveryStopped.Newf("%s stands in for the lost control planes, and waits for the backup", own.GetName())
	waiting.Fix = "Run `hkctl restore` again, with a name from `hkctl backup list`."
	r.Recovery = &hkctlv1.Recovery{
		Id: strings.ToLower(rand.Text()), Step: stepStop, Rebuilt: true, AwaitsBackup: true, Failure: waiting,
		Moved: origin.GetMoved(), Copy: origin.GetCopy(), RecordBackup: origin.GetRecordBackup(),
	}
	holdAll(r)
}
