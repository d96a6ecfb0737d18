package cli

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/bootstrap"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/internal/operator/proxy"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// firstAttempt is the attempt that a claim begins.
const firstAttempt = 1

// create starts a cluster that no controller holds yet, or goes on with one.
func (r *applying) create(ctx context.Context) (attempt uint64, err error) {
	dial, err := proxy.FromEnvironment(r.getenv, r.env.Dial)
	if err != nil {
		return 0, refuse(err)
	}
	folder, err := r.home()
	if err != nil {
		return 0, refuse(err)
	}
	unlock, err := folder.Lock(r.cluster.Name, r.proposal.project.fingerprint)
	if err != nil {
		return 0, refuse(err)
	}
	defer unlock()
	resumed := r.saved != nil
	if r.saved, err = r.firstCredentials(ctx, folder); err != nil {
		return 0, refuseUnlessOutage(err)
	}
	programs, err := r.programs()
	if err != nil {
		return 0, refuse(err)
	}
	job := bootstrap.Job{
		Saved: r.saved, Cluster: r.cluster, Revision: r.revision,
		Hetzner: r.proposal.project.Client, Token: r.proposal.project.token, Endpoints: r.endpoints(),
		Libexec: r.libexec(), Programs: programs, Version: r.version(), Dial: dial, BootTimeout: r.bootTimeout, Progress: r.progress,
	}
	if err := job.Lock(ctx); err != nil {
		// The credentials stay: the next run uses them, whether or not this write had its effect.
		if slices.ContainsFunc([]finding.Kind{finding.TokenReadOnly, finding.TokenRejected, finding.ClusterExists, finding.NameTaken}, finding.In(err).Has) {
			return 0, refuse(err)
		}
		return 0, err
	}
	address, err := job.Run(ctx)
	if err != nil {
		return 0, err
	}
	// The controller now has the CA's key and the passwords, and its backups will.
	r.saved.Controllers, r.saved.Setup = []string{address}, nil
	if err := folder.Save(r.saved); err != nil {
		return 0, err
	}
	if r.session, err = r.sessionOf(r.saved, r.proposal.project); err != nil {
		return 0, err
	}
	if resumed {
		if differs, err := r.claimedWithOtherFile(ctx); err != nil {
			return 0, err
		} else if differs {
			return r.commit(ctx)
		}
	}
	return firstAttempt, r.uploadPrograms(ctx)
}

// firstCredentials returns those of an earlier run, or else new ones, once they are on disk. It needs the lock.
func (r *applying) firstCredentials(ctx context.Context, folder home.Home) (*home.Cluster, error) {
	name, project := r.cluster.Name, r.proposal.project
	// Asked again, since another hkctl may have come and gone while this one waited for its answer.
	id, err := provision.Find(ctx, project.Client, name)
	if err != nil {
		return nil, err
	}
	saved, err := folder.Clusters(name)
	if err != nil {
		return nil, err
	}
	own := cmp.Or(where(saved, func(c *home.Cluster) bool {
		return c.Setup != nil && (c.ID == id || id == "" && c.Project == project.fingerprint)
	})...)
	switch {
	case own == nil && id != "":
		return nil, finding.ClusterExists.Errorf("another apply has just created cluster %q (ID %s)", name, id)
	case own == nil:
		own, err = bootstrap.NewCluster(name, project.fingerprint, r.getenv("USER"))
	case id != "":
		var refusals finding.List
		if _, refusals, err = r.resumable(ctx, own); err == nil {
			err = refusals.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	bootstrap.Begin(own.Setup, r.cluster)
	return own, folder.Save(own)
}

// claimedWithOtherFile reports whether an earlier run's claim got through with a file that has since changed.
func (r *applying) claimedWithOtherFile(ctx context.Context) (differs bool, err error) {
	var described *hkctlv1.DescribeResponse
	err = reconnectWithProgress(r.progress).Run(ctx, func(func()) error {
		described, err = r.session.Describe(ctx, &hkctlv1.DescribeRequest{})
		return err
	})
	if err != nil {
		return false, err
	}
	wanted, err := spec.Marshal(r.cluster.Redacted())
	if differs = !bytes.Equal(wanted, described.GetRevision().GetSpec()); differs {
		r.base = described.GetRevision().GetNumber()
	}
	return differs, err
}

func (r *applying) credentialsPath() string {
	folder, _ := r.home() // It held the credentials a moment ago.
	return folder.Path(r.saved)
}

func (r *applying) backupsPath() string {
	folder, _ := r.home() // It held the credentials a moment ago.
	return string(folder.Backups(r.saved))
}
