package recovery

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"time"

	"golang.org/x/mod/semver"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const probeLimit = 5 * time.Second

var validID = regexp.MustCompile(`^[a-z0-9]{8,40}$`)

// order is a recovery that has been checked, and can begin.
type order struct {
	id, self string
	// backup is nil if etcd keeps this node's data.
	backup   *archive.Head
	snapshot string
}

func refusal(fix, format string, args ...any) error {
	f := finding.RecoveryRefused.Newf(format, args...)
	f.Fix = fix
	return finding.Refusal(f)
}

// Begin checks a request, makes this controller the sole writer, and records the recovery. It changes nothing before the checks have passed.
func (m *Manager) Begin(ctx context.Context, actor string, in *hkctlv1.RecoverRequest) (*hkctlv1.RecoverResponse, error) {
	if !validID.MatchString(in.GetId()) {
		return nil, status.Error(codes.InvalidArgument, "the request has no valid ID")
	}
	if !m.beginning.CompareAndSwap(false, true) {
		return nil, errBeginning
	}
	defer m.beginning.Store(false)
	o, w := order{id: in.GetId(), self: m.Self()}, m.World()
	reply := &hkctlv1.RecoverResponse{Attempt: w.GetAttempt(), Node: o.self}
	if w.GetRecovery().GetId() == o.id && w.GetWriter() == o.self {
		return reply, nil
	}
	if w.GetDestroying() {
		return nil, refusal("Finish with `hkctl destroy`.", "the cluster is being destroyed")
	}
	if in.GetBackup()+in.GetArchiveSha256() != "" {
		if err := m.unpack(ctx, in, &o); err != nil {
			return nil, err
		}
	}
	if w = m.World(); underWay(w.View) && w.GetWriter() == o.self {
		if w.GetRecovery().GetBackup() == o.backupName() {
			return reply, nil
		}
		return nil, refusal("Watch it with `hkctl status --watch`.", "another recovery is under way on %s", o.self)
	}
	if err := m.check(ctx, w, o); err != nil {
		return nil, err
	}
	if o.backup != nil && (o.password() != w.GetSecrets().GetK3SServerPassword() || w.GetK3SCasRotatedAt().AsTime().After(o.backup.Time)) {
		undone := finding.RestoreUndid.Newf("the snapshot brings back k3s's server token and CAs of the backup's time, so those that you have rotated since are rotated again, which restarts k3s on every node")
		undone.Fix = "Fetch your kubeconfig again once the cluster is ready."
		reply.Findings = append(reply.Findings, undone)
	}
	err := store.ErrReadOnly
	if w.Standing.Active {
		err = m.Store.Update(ctx, func(r *hkctlv1.Record) error { o.begin(r); return nil })
	}
	if errors.Is(err, store.ErrReadOnly) {
		// A restore can begin on any control plane, so its caller should look for the one in charge.
		if err = m.takeOver(ctx, o); o.backup != nil && finding.In(err).Has(finding.RecoveryRefused) {
			return nil, &finding.Error{Code: codes.Unavailable, Findings: finding.In(err)}
		}
	}
	if err != nil {
		return nil, err
	}
	if o.backup != nil {
		m.Events.Auditf(actor, "restore-begun", o.self, "%s is restoring the backup %s on %s", actor, o.backup.Name, o.self)
	} else {
		m.Events.Auditf(actor, "recovery-begun", o.self, "%s is recovering etcd from the data on %s", actor, o.self)
	}
	reply.Attempt = m.Store.View().GetAttempt()
	return reply, m.Until(ctx, func(w clusterstate.World) (bool, error) { return w.Standing.Active, nil })
}

func underWay(view *record.View) bool {
	return view.Recovering() && view.GetRecovery().GetFailure() == nil
}

// unpack reads the whole archive, and keeps its snapshot where the agent can download it.
func (m *Manager) unpack(ctx context.Context, in *hkctlv1.RecoverRequest, o *order) error {
	var content io.ReadCloser
	var err error
	if in.GetArchiveSha256() != "" {
		content, err = m.Blobs.Open(in.GetArchiveSha256())
	} else {
		content, err = m.Backups.Open(ctx, in.GetBackup())
	}
	if err != nil {
		return err
	}
	defer content.Close()
	keys, err := m.Backups.Keys(ctx)
	if err != nil {
		return err
	}
	opened, err := archive.Open(content, keys...)
	if err == nil {
		err = opened.Of(m.Store.View().GetClusterId())
	}
	if err == nil {
		o.backup = &opened.Head
		o.snapshot, err = m.Blobs.Add(opened)
	}
	if found := finding.In(err); found.Has(finding.BackupUnusable) {
		return finding.Refusal(found...)
	}
	return err
}

func (m *Manager) check(ctx context.Context, w clusterstate.World, o order) error {
	own := w.Node(o.self)
	switch {
	case !w.Founded():
		return refusal("Run `hkctl apply`.", "the cluster's etcd has not been founded yet")
	case own == nil:
		return refusal("Choose another with --node.", "%s is no longer one of the cluster's control planes", o.self)
	case o.backup != nil && o.backup.Record.GetRecovery().GetAwaitsBackup() && (!w.Recovering() || !w.GetRecovery().GetCopy()):
		return refusal("Choose one from `hkctl backup list`.", "that archive only served to make this cluster, and its data leads to another cluster's resources")
	case o.backup != nil:
		running, _ := w.Revision(own.GetRevision())
		if have := running.GetK3S().GetVersion(); semver.Compare(semver.MajorMinor(o.backup.K3sVersion), semver.MajorMinor(have)) > 0 {
			return refusal("Choose an older backup.", "the backup is of k3s %s, and %s runs %s, which may not read its data", o.backup.K3sVersion, o.self, have)
		}
		return nil
	}
	// With no data, k3s would reset to a new and empty cluster.
	if _, err := m.Files.Stat(layout.K3sEtcdData); err != nil {
		return refusal("Choose another with --node, or use `hkctl restore`.", "%s has no data of etcd's", o.self)
	}
	if !w.Recovering() && m.hasQuorum(ctx) {
		return refusal("Replace a control plane that is down with `hkctl node replace`.", "etcd has its quorum, so there is nothing to recover from")
	}
	return nil
}

// hasQuorum asks anew, since the last probe may be from before the loss.
func (m *Manager) hasQuorum(ctx context.Context) bool {
	cluster := m.Observed.Kubernetes().Cluster
	if cluster == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, probeLimit)
	defer cancel()
	_, err := cluster.Identity(ctx)
	return err == nil
}

func (o order) backupName() string {
	if o.backup == nil {
		return ""
	}
	return o.backup.Name
}

func (o order) password() string { return o.backup.Token[strings.LastIndex(o.backup.Token, ":")+1:] }

// begin edits a record so that its recovery starts. The spec, the servers and the credentials stay as they are now.
func (o order) begin(r *hkctlv1.Record) {
	earlier := r.GetRecovery()
	unfinished := earlier != nil && earlier.GetStep() != stepDone
	// Only the earlier writer's own data, once reset, is under the earlier backup's token.
	if old := earlier.GetPreviousK3SServerPassword(); old != "" && (earlier.GetStep() <= stepReset || r.GetWriter() != o.self) {
		r.Secrets.K3SServerPassword = old
	}
	r.Recovery = &hkctlv1.Recovery{Id: o.id, Step: stepStop, Rebuilt: unfinished && earlier.GetRebuilt()}
	r.Recovery.Moved, r.Recovery.Copy = unfinished && earlier.GetMoved(), unfinished && earlier.GetCopy()
	if o.backup != nil {
		r.Recovery.Backup, r.Recovery.BackupTime, r.Recovery.SnapshotSha256 = o.backup.Name, timestamppb.New(o.backup.Time), o.snapshot
		r.Recovery.PreviousK3SServerPassword, r.Secrets.K3SServerPassword = r.GetSecrets().GetK3SServerPassword(), o.password()
		record.RepeatRotations(r)
	}
	r.Writer, r.Active = o.self, o.self
	// Like an apply, except that it powers no server on.
	r.Attempt++
	r.PoweredAttempt = r.GetAttempt()
	for _, n := range r.GetNodes() {
		node.DropOperations(n, operationPrefix)
		node.NoteAlive(n) // Each worker gets its whole time to find the new etcd.
	}
	holdAll(r)
	// An apply may have mended the settings that kept k3s from starting the last time.
	if own := r.GetNodes()[o.self]; own != nil && unfinished && earlier.GetStep() == stepStart {
		node.Pin(own, record.Current(r).GetNumber())
	}
	if o.backup != nil {
		takeBackUpgrade(r, o.backup)
	}
}

func holdAll(r *hkctlv1.Record) {
	for _, n := range r.GetNodes() {
		node.HoldK3s(n)
	}
}
