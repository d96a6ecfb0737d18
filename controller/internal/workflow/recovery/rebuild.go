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
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/model/taskqueue"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Rebuilt returns the first record of a server that stands in for every lost
// control plane. Its k3s is held until a restore begins, so it never founds etcd.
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
	case len(in.GetNodes()) != 1 || !node.IsControlPlane(in.GetNodes()[0]) || in.GetNodes()[0].GetServer() == nil:
		return nil, errors.New("the claim does not name its control plane's server")
	}
	for name, n := range r.GetNodes() {
		node.DropOperations(n, "") // All of them.
		if node.IsControlPlane(n) && n.GetServer() == nil {
			node.Forget(r, name)
		} else if node.IsControlPlane(n) {
			node.Lose(n)
		}
	}
	own := in.GetNodes()[0]
	if !node.Adopt(r, own, view.Current().GetNumber()) {
		return nil, fmt.Errorf("the claim's record already has a node named %s", own.GetName())
	}
	// The server may be from an earlier run of the restore, and older than enrolment allows.
	node.Approve(r.GetNodes()[own.GetName()], time.Now().Add(time.Hour))
	if !slices.ContainsFunc(r.GetCredentials(), func(c *hkctlv1.Credential) bool { return slices.Equal(c.GetKeyHash(), claimant.GetKeyHash()) }) {
		r.Credentials = append(r.Credentials, claimant)
	}
	r.Secrets.HetznerToken, r.Endpoints, r.Infrastructure = in.GetSecrets().GetHetznerToken(), in.GetEndpoints(), in.GetInfrastructure()
	r.Writer, r.Active, r.Destroying = own.GetName(), own.GetName(), false
	r.Backups = nil
	taskqueue.DropAll(r)
	// As far ahead as a recovery just before may have put what the surviving agents hold.
	r.Sequence = record.NextSequence(r.GetSequence(), time.Now().Add(yieldLimit))
	waiting := finding.RecoveryStopped.Newf("%s stands in for the lost control planes, and waits for the backup", own.GetName())
	waiting.Fix = "Run `hkctl restore NAME` again."
	r.Recovery = &hkctlv1.Recovery{Id: strings.ToLower(rand.Text()), Step: stepStop, Rebuilt: true, Failure: waiting}
	holdAll(r)
	_, err = pki.ClusterCA(r)
	return r, err
}

// adoptSurvivors adds the workers that were made after the record's backup, and lets all whose key it lacks come back.
func adoptSurvivors(r *hkctlv1.Record, cluster *spec.Cluster, servers []*hetznerdata.Server) {
	for _, server := range servers {
		pool, known := cluster.Pool(server.Labels[hetznerdata.LabelPool])
		if known && pool.Role == spec.RoleWorker && server.NodeGroup() == "" && server.Status != hetznerdata.StatusDeleting {
			node.Adopt(r, node.OnServer(server, pool), record.Current(r).GetNumber())
		}
		node.Readmit(r.GetNodes()[server.Name], time.Now())
	}
}
