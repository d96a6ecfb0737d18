package access

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Source names this workflow's report.
const Source observed.Source = "access"

const (
	// tokenLifetime matches that of k3s's own client certificate.
	tokenLifetime = 365 * 24 * time.Hour
	kubeTimeout   = 15 * time.Second
	// sweepEvery catches an account that was made while its credential was being revoked, or came back with a restore.
	sweepEvery = time.Minute
)

var errKubernetesDown = errors.New("the Kubernetes API does not answer")

// accountName has part of the key's hash, so that a name granted again does not inherit the old tokens.
func accountName(c *hkctlv1.Credential) string {
	return fmt.Sprintf("hkctl-%s-%.4x", c.GetName(), c.GetKeyHash())
}

func accountsAt(view *record.View, now time.Time) []string {
	var names []string
	for _, c := range view.GetCredentials() {
		if validAt(c, now) {
			names = append(names, accountName(c))
		}
	}
	return names
}

// KubernetesToken returns a bearer token with the credential's role, which ends when the credential does.
func KubernetesToken(ctx context.Context, shared *clusterstate.Shared, c *hkctlv1.Credential) (string, error) {
	lifetime := tokenLifetime
	if c.GetExpiresAt() != nil {
		lifetime = max(min(lifetime, time.Until(c.GetExpiresAt().AsTime())), kube.MinTokenLifetime)
	}
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	token, err := "", errKubernetesDown
	if cluster := shared.Observed.Kubernetes().Cluster; cluster != nil {
		token, err = cluster.IssueToken(ctx, kube.Account{Name: accountName(c), Admin: isAdmin(c)}, lifetime)
	}
	if err != nil {
		return "", finding.KubernetesDown.Errorf("Kubernetes issues no token for %s: %v", c.GetName(), err)
	}
	return token, nil
}

// Sweep deletes the accounts whose credentials have ended.
func Sweep(ctx context.Context, shared *clusterstate.Shared) error {
	cluster := shared.Observed.Kubernetes().Cluster
	if cluster == nil {
		return errKubernetesDown
	}
	ctx, cancel := context.WithTimeout(ctx, kubeTimeout)
	defer cancel()
	names, err := cluster.ListAccounts(ctx)
	if err != nil {
		return err
	}
	// Read after the listing, so that no account is newer than the record.
	valid := accountsAt(shared.Store.View(), time.Now())
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return slices.Contains(valid, name) }) {
		if err := cluster.DeleteAccount(ctx, name); err != nil {
			return err
		}
		shared.Events.Infof("kubeconfig-revoked", "", "deleted the ServiceAccount %s, whose credential has ended", name)
	}
	return nil
}

// Run sweeps the accounts, and warns before the last admin expires, until the context ends.
func Run(ctx context.Context, shared *clusterstate.Shared) {
	jobs := shared.NewJobs(ctx, finding.KubeconfigUnrevoked)
	defer jobs.Wait()
	shared.Reconcile(ctx, Source, func(w clusterstate.World) observed.Report {
		report := observed.Report{Attempt: w.GetAttempt(), Findings: expiring(w.View, w.Now)}
		if w.Kubernetes.Up {
			version := fmt.Sprint(accountsAt(w.View, w.Now), w.Now.Truncate(sweepEvery).Unix())
			jobs.Once("sweep", version, func(ctx context.Context) error { return Sweep(ctx, shared) })
			report.Findings = append(report.Findings, jobs.Findings()...)
		}
		return report
	})
}
