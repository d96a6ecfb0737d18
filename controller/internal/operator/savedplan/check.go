package savedplan

import (
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"reflect"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// hashRounds makes each guess at a secret as slow as one at a stored password.
const hashRounds = 600_000

// New returns the file for a plan. The cluster is resolved, though a viewer's may lack secrets.
func New(clusterFile string, cluster *spec.Cluster, basis Basis, plan *hkctlv1.Plan, byViewer bool) (f File, err error) {
	f = File{ClusterFile: clusterFile, Basis: basis, ByViewer: byViewer, Salt: rand.Text(), Plan: display.PlanOf(plan)}
	f.FileHash, f.SecretsHash, err = f.hashes(cluster)
	return f, err
}

func (f File) hashes(cluster *spec.Cluster) (ofFile, withSecrets string, err error) {
	unresolved, refers := cluster.Clone(), false
	unresolved.MapSecrets(func(_ string, s spec.Secret) spec.Secret {
		if !s.IsReference() {
			return s
		}
		refers = true
		return s.WithValue("")
	})
	if ofFile, err = f.hash(unresolved); err == nil && refers && !f.ByViewer {
		withSecrets, err = f.hash(cluster)
	}
	return ofFile, withSecrets, err
}

func (f File) hash(cluster *spec.Cluster) (string, error) {
	data, err := spec.Marshal(cluster)
	if err != nil {
		return "", err
	}
	key, err := pbkdf2.Key(sha256.New, string(data), []byte(f.Salt), hashRounds, sha256.Size)
	return hex.EncodeToString(key), err
}

// CheckFile refuses a resolved cluster file other than the one that was planned.
func (f File) CheckFile(name string, cluster *spec.Cluster) error {
	ofFile, withSecrets, err := f.hashes(cluster)
	switch {
	case err != nil:
		return err
	case cluster.Name != f.Cluster:
		return finding.PlanStale.Errorf("the plan is for cluster %q, and %s describes cluster %q", f.Cluster, name, cluster.Name)
	case ofFile != f.FileHash:
		return finding.PlanStale.Errorf("%s, or a local file that it names, has changed since the plan was saved", name)
	case withSecrets != f.SecretsHash:
		return finding.PlanStale.Errorf("a secret that %s refers to has changed since the plan was saved", name)
	}
	return nil
}

// CheckBasis refuses another cluster, or a later revision.
func (f File) CheckBasis(now Basis, author string) error {
	switch {
	case f.ClusterID == "" && now.ClusterID != "":
		return finding.PlanStale.Errorf("the plan creates cluster %q, which has been created since", f.Cluster)
	case f.ClusterID != now.ClusterID:
		return finding.PlanStale.Errorf("the plan is for the cluster %q with ID %s, which is not in this token's project", f.Cluster, f.ClusterID)
	case f.Revision != now.Revision:
		return finding.PlanStale.Errorf("the plan was made from revision %d, and %s has since applied revision %d", f.Revision, author, now.Revision)
	}
	return nil
}

// CheckChanges refuses a fresh plan that does anything else.
func (f File) CheckChanges(fresh *hkctlv1.Plan) error {
	same := func(a, b display.Change) bool {
		if f.ByViewer || len(a.Lines)+len(b.Lines) == 0 { // A viewer gets less of a diff.
			a.Lines, b.Lines = nil, nil
		}
		return reflect.DeepEqual(a, b)
	}
	var differences []string
	note := func(prefix string, these, others []display.Change) {
		for _, c := range these {
			if !slices.ContainsFunc(others, func(other display.Change) bool { return same(c, other) }) {
				differences = append(differences, strings.TrimSpace(strings.Join([]string{prefix, c.Disruption, c.Kind, c.Name, c.Detail}, " ")))
			}
		}
	}
	now := display.PlanOf(fresh).Changes
	note("now:", now, f.Changes)
	note("no longer:", f.Changes, now)
	if len(differences) == 0 {
		return nil
	}
	stale := finding.PlanStale.Newf("the cluster has changed since the plan was saved, so an apply would now do something else")
	if f.ByViewer {
		stale = finding.PlanStale.Newf("an apply would do something other than the plan shows: the cluster has changed, or a secret, which a viewer's plan does not compare")
	}
	stale.Evidence = []string{display.Some(differences, 10, "\n")}
	return finding.List{stale}.Err()
}
