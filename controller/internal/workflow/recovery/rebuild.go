package recovery

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Rebuilt returns the first record of a server that stands in for every lost
// control plane. Its k3s is held until a restore begins, so it never founds etcd.
func Rebuilt(in *hkctlv1.ClaimRequest, claimant *hkctlv1.Credential) (*hkctlv1.Record, error) {
	r := in.GetRestored()
	view, err := record.NewView(r, nil)
	switch {
	case err != nil:
		return nil, err
	case !view.Founded() || r.GetClusterId() != in.GetClusterId():
		return nil, errors.New("the claim's record is not that of this cluster, once founded")
	case len(in.GetNodes()) != 1 || !record.IsControlPlane(in.GetNodes()[0]) || in.GetNodes()[0].GetServer() == nil:
		return nil, errors.New("the claim does not name its control plane's server")
	}
	for name, node := range r.GetNodes() {
		node.Operations, node.Hold = nil, ""
		if record.IsControlPlane(node) {
			if node.Gone = true; node.GetServer() == nil {
				delete(r.Nodes, name)
			}
		}
	}
	own := in.GetNodes()[0]
	own.Revision, own.RequestedAt = view.Current().GetNumber(), own.GetServer().GetCreatedAt()
	// The server may be from an earlier run of the restore, and older than enrolment allows.
	own.ApprovedUntil = timestamppb.New(time.Now().Add(time.Hour))
	r.Nodes[own.GetName()] = own
	if number, ok := spec.ServerNumber(r.GetName(), own.GetPool(), own.GetName()); ok && r.LastIndex != nil {
		r.LastIndex[own.GetPool()] = max(r.GetLastIndex()[own.GetPool()], uint32(number))
	}
	if !slices.ContainsFunc(r.GetCredentials(), func(c *hkctlv1.Credential) bool { return slices.Equal(c.GetKeyHash(), claimant.GetKeyHash()) }) {
		r.Credentials = append(r.Credentials, claimant)
	}
	r.Secrets.HetznerToken, r.Endpoints, r.Infrastructure = in.GetSecrets().GetHetznerToken(), in.GetEndpoints(), in.GetInfrastructure()
	r.Writer, r.Active, r.Destroying = own.GetName(), own.GetName(), false
	r.Backups, r.Rollout = nil, &hkctlv1.Rollout{Paused: r.GetRollout().GetPaused(), Halt: r.GetRollout().GetHalt()}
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
func adoptSurvivors(r *hkctlv1.Record, cluster *spec.Cluster, servers []*hetznerapi.Server) {
	for _, server := range servers {
		pool, known := cluster.Pool(server.Labels[hetznerdata.LabelPool])
		node := r.GetNodes()[server.Name]
		if node == nil && known && pool.Role == spec.RoleWorker && server.NodeGroup() == "" && server.Status != hetznerdata.StatusDeleting {
			node = &hkctlv1.NodeRecord{
				Name: server.Name, Pool: pool.Name, Role: hkctlv1.Role_ROLE_WORKER, Revision: record.Current(r).GetNumber(),
				Server: proto.CloneOf(server.Server),
			}
			r.Nodes[server.Name] = node
		}
		if node != nil && node.GetEnrolment() == nil && !record.IsControlPlane(node) {
			// Taken as joined, so that its k3s is not stopped while it waits for a server.
			node.Readmit, node.RequestedAt, node.JoinedAt = true, timestamppb.Now(), timestamppb.Now()
		}
	}
}

// Readmit records the key of a node that a restored record lacks. The caller
// must have verified that the cluster's CA certified that key for that server.
func Readmit(ctx context.Context, env *core.Env, serverID int64, keyHash []byte) {
	node := env.Store.View().NodeOn(serverID)
	if !node.GetReadmit() || node.GetEnrolment() != nil {
		return
	}
	taken := false
	err := env.Store.UpdateNode(ctx, node.GetName(), func(n *hkctlv1.NodeRecord) {
		if taken = n.GetEnrolment() == nil; taken {
			n.Enrolment, n.Readmit = &hkctlv1.Enrolment{KeyHash: keyHash, Time: timestamppb.Now()}, false
		}
	})
	if err == nil && taken { // Otherwise the call is refused, and the agent makes it again.
		env.Events.Infof("enrolled", node.GetName(), "%s enrolled after the backup, and is known again by its certificate", node.GetName())
	}
}
