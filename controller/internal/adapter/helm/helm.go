// Package helm manages releases with the Helm SDK, which unlike a job in the
// cluster needs no schedulable pod and returns the real error.
package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/action"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	helmkube "helm.sh/helm/v4/pkg/kube"
	helmrelease "helm.sh/helm/v4/pkg/release"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/kube"
)

const (
	// fingerprintLabel marks a release as hkctl's.
	fingerprintLabel = "hkctl/fingerprint"
	// wholeLabel says that the chart has no subcharts, which Helm leaves out of its stored copy.
	wholeLabel = "hkctl/chart-is-whole"
	maxHistory = 5
	// hookTimeout is Helm's own default.
	hookTimeout = 5 * time.Minute
)

// Client implements kube.Releases. Calls for one release must not overlap.
type Client struct {
	config    *rest.Config
	metadata  metadata.Interface
	inspector kubeloss.Inspector
	charts    *fetcher
	// gatewayKinds is held while they are installed, since several releases need them at once.
	gatewayKinds sync.Mutex
}

// New returns a client that downloads charts over the transport, or over the default one if it is nil.
func New(config *rest.Config, inspector kubeloss.Inspector, transport http.RoundTripper) *Client {
	return &Client{config: config, metadata: inspector.Metadata, inspector: inspector, charts: newFetcher(transport)}
}

func valuesOf(request kube.ReleaseRequest) (values map[string]any, err error) {
	if err := json.Unmarshal(request.Values, &values); err != nil && len(request.Values) > 0 {
		return nil, mark(kube.ErrRejected, fmt.Errorf("read the values: %w", err))
	}
	return values, nil
}

// InstallRelease implements kube.Releases.
func (c *Client) InstallRelease(ctx context.Context, request kube.ReleaseRequest) (kube.Release, error) {
	values, err := valuesOf(request)
	if err != nil {
		return kube.Release{}, err
	}
	s, err := c.open(ctx, request.Namespace)
	if err != nil {
		return kube.Release{}, err
	}
	history, err := c.history(ctx, request.Namespace, request.Name)
	if err != nil {
		return kube.Release{}, err
	}
	last, err := s.recoverLast(history)
	if err != nil {
		return kube.Release{}, err
	}
	loaded := storedChart(last, request.Chart)
	if loaded != nil {
		request.Kinds.Chart = "" // They were created before this chart was stored.
	} else if loaded, err = c.charts.load(ctx, request.Chart); err != nil {
		return kube.Release{}, err
	}
	if err := c.createKinds(ctx, s, request); err != nil {
		return kube.Release{}, err
	}
	labels := map[string]string{fingerprintLabel: request.Fingerprint, wholeLabel: strconv.FormatBool(len(loaded.Dependencies()) == 0)}
	losses, err := c.InstallLosses(ctx, request)
	if err = cmp.Or(err, request.Approval.Check(losses)); err != nil {
		return kube.Release{}, err
	}
	if _, err := s.deploy(ctx, deployment{request: request, chart: loaded, values: values, labels: labels, upgrade: upgrades(history)}); err != nil {
		after, historyErr := c.history(ctx, request.Namespace, request.Name)
		began := historyErr != nil || latest(after).number != latest(history).number
		return kube.Release{}, classify(err, !began && !s.troubled.Load())
	}
	return c.GetRelease(ctx, request.Namespace, request.Name)
}

// recoverLast returns the latest revision, if any. One that a crash left
// unfinished is marked as failed, since Helm refuses to go on from it.
func (s *session) recoverLast(history []revision) (*release.Release, error) {
	if len(history) == 0 {
		return nil, nil
	}
	last, err := s.read(latest(history))
	if err != nil {
		return nil, err
	}
	if status := last.Info.Status; status.IsPending() || status == common.StatusUninstalling {
		last.SetStatus(common.StatusFailed, "Interrupted while "+status.String())
		if err := s.Releases.Update(last); err != nil {
			return nil, fmt.Errorf("recover the interrupted release %s: %w", last.Name, err)
		}
	}
	return last, nil
}

// storedChart returns the cluster's own copy, so that a change of values needs no repository.
func storedChart(last *release.Release, want kube.Chart) *chart.Chart {
	if last == nil || last.Labels[wholeLabel] != "true" || last.Chart == nil || last.Chart.Metadata == nil {
		return nil
	}
	if last.Chart.Name() != want.Name || !sameVersion(last.Chart.Metadata.Version, want.Version) {
		return nil
	}
	return last.Chart
}

// upgrades is false until one revision has been deployed, since the chart's hooks must be those of an install.
func upgrades(history []revision) bool {
	return latest(history).status != common.StatusUninstalled && slices.ContainsFunc(history, revision.wasDeployed)
}

// deployment is one install or upgrade.
type deployment struct {
	request      kube.ReleaseRequest
	chart        *chart.Chart
	values       map[string]any
	labels       map[string]string
	upgrade, dry bool
}

func (s *session) deploy(ctx context.Context, d deployment) (helmrelease.Releaser, error) {
	strategy := action.DryRunNone
	if d.dry {
		strategy = action.DryRunServer
	}
	if d.upgrade {
		return s.upgrade(ctx, d, strategy)
	}
	return s.install(ctx, d, strategy)
}

func (s *session) install(ctx context.Context, d deployment, strategy action.DryRunStrategy) (helmrelease.Releaser, error) {
	install := action.NewInstall(s.Configuration)
	install.Namespace, install.ReleaseName, install.Labels = d.request.Namespace, d.request.Name, d.labels
	install.CreateNamespace, install.Replace, install.DryRunStrategy = true, true, strategy
	install.ServerSideApply, install.ForceConflicts = true, true
	// A server-side apply checks every field, so the schemas need not be downloaded.
	install.DisableOpenAPIValidation = true
	install.WaitStrategy, install.WaitOptions, install.Timeout = helmkube.HookOnlyStrategy, waitOptions(ctx), hookTimeout
	return install.RunWithContext(uninterrupted(ctx), d.chart, d.values)
}

func (s *session) upgrade(ctx context.Context, d deployment, strategy action.DryRunStrategy) (helmrelease.Releaser, error) {
	upgrade := action.NewUpgrade(s.Configuration)
	upgrade.Namespace, upgrade.Labels, upgrade.MaxHistory, upgrade.DryRunStrategy = d.request.Namespace, d.labels, maxHistory, strategy
	// Otherwise Helm takes no values to mean the previous ones.
	upgrade.ResetValues = true
	upgrade.ServerSideApply, upgrade.ForceConflicts = "true", true
	upgrade.DisableOpenAPIValidation = true
	upgrade.WaitStrategy, upgrade.WaitOptions, upgrade.Timeout = helmkube.HookOnlyStrategy, waitOptions(ctx), hookTimeout
	return upgrade.RunWithContext(uninterrupted(ctx), d.request.Name, d.chart, d.values)
}

// uninterrupted keeps Helm from returning while its own goroutine works on. The
// session's requests and waits end with the context, so it still stops at once.
func uninterrupted(ctx context.Context) context.Context { return context.WithoutCancel(ctx) }

func waitOptions(ctx context.Context) []helmkube.WaitOption {
	return []helmkube.WaitOption{helmkube.WithWaitContext(ctx)}
}

// UninstallRelease implements kube.Releases.
func (c *Client) UninstallRelease(ctx context.Context, namespace, name string, approval kube.Approval) error {
	if _, err := c.GetRelease(ctx, namespace, name); errors.Is(err, kube.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	losses, err := c.UninstallLosses(ctx, namespace, name)
	if err = cmp.Or(err, approval.Check(losses)); err != nil {
		return err
	}
	s, err := c.open(ctx, namespace)
	if err != nil {
		return err
	}
	uninstall := action.NewUninstall(s.Configuration)
	uninstall.IgnoreNotFound, uninstall.DeletionPropagation = true, "background"
	uninstall.WaitStrategy, uninstall.WaitOptions, uninstall.Timeout = helmkube.HookOnlyStrategy, waitOptions(ctx), hookTimeout
	if _, err := uninstall.Run(name); err != nil {
		return fmt.Errorf("uninstall %s: %w", name, err)
	}
	return nil
}
