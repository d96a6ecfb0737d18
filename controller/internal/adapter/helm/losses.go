package helm

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	chartcommon "helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
	helmkube "helm.sh/helm/v4/pkg/kube"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/kube"
)

// InstallLosses implements kube.Releases.
func (c *Client) InstallLosses(ctx context.Context, request kube.ReleaseRequest) ([]kube.Loss, error) {
	history, err := c.history(ctx, request.Namespace, request.Name)
	if err != nil || len(history) == 0 || latest(history).status == common.StatusUninstalled {
		return nil, err
	}
	s, err := c.open(ctx, request.Namespace)
	if err != nil {
		return nil, err
	}
	last, err := s.read(latest(history))
	if err != nil {
		return nil, err
	}
	// Helm compares with the newest revision that is deployed, if there is one.
	current := last
	for _, r := range history {
		if r.status == common.StatusDeployed && last.Info.Status != common.StatusDeployed {
			if current, err = s.read(r); err != nil {
				return nil, err
			}
		}
	}
	// Most releases have nothing to lose, and need neither their chart nor a rendering.
	before := documentsIn(current.Manifest, request.Namespace)
	if atStake, err := c.inspector.Losses(ctx, kubeloss.Change{Deleted: objectsOf(slices.Concat(before, documentsIn(last.Manifest, request.Namespace)))}); len(atStake) == 0 {
		return nil, err
	}
	rendered, err := c.render(ctx, s, request, history, last)
	if err != nil {
		return nil, err
	}
	change := difference(before, documentsIn(rendered.Manifest, request.Namespace))
	if !upgrades(history) {
		change.Deleted = nil // An install prunes nothing.
	}
	return c.inspector.Losses(ctx, change)
}

// render is a dry run, in which the chart's lookups see the cluster.
func (c *Client) render(ctx context.Context, s *session, request kube.ReleaseRequest, history []revision, last *release.Release) (*release.Release, error) {
	values, err := valuesOf(request)
	if err != nil {
		return nil, err
	}
	loaded := storedChart(last, request.Chart)
	if loaded == nil {
		if loaded, err = c.charts.load(ctx, request.Chart); err != nil {
			return nil, err
		}
	}
	result, err := s.deploy(ctx, deployment{request: request, chart: loaded, values: values, upgrade: upgrades(history), dry: true})
	if request.Kinds.Gateway.Oldest != "" && errors.Is(Classify(err), kube.ErrUnknownKind) {
		// A plan comes before the kinds, and Helm's dry run wants every kind to be served.
		return s.renderAlone(ctx, request, loaded, values)
	}
	if err != nil {
		return nil, classify(err, !s.troubled.Load())
	}
	rendered, ok := result.(*release.Release)
	if !ok {
		return nil, errors.New("the chart renders to a format that this hkctl does not know; use a newer one")
	}
	return rendered, nil
}

// renderAlone runs the chart's templates for an upgrade, and does not ask whether the cluster takes the result.
func (s *session) renderAlone(ctx context.Context, request kube.ReleaseRequest, loaded *chart.Chart, values map[string]any) (*release.Release, error) {
	config, err := s.RESTClientGetter.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	options := chartcommon.ReleaseOptions{Name: request.Name, Namespace: request.Namespace, IsUpgrade: true}
	all, err := util.ToRenderValues(loaded, values, options, s.Capabilities)
	if err != nil {
		return nil, mark(kube.ErrRejected, err)
	}
	files, err := engine.New(config).RenderWithContext(ctx, loaded, all)
	if err != nil {
		return nil, mark(kube.ErrRejected, err)
	}
	maps.DeleteFunc(files, isNotes)
	return &release.Release{Manifest: strings.Join(slices.Collect(maps.Values(files)), "\n---\n")}, nil
}

// difference returns what an upgrade does to the objects that a release has.
func difference(before, after []document) kubeloss.Change {
	change := kubeloss.Change{
		Deleted: kubeloss.Without(objectsOf(before), objectsOf(after)),
		Classes: map[kube.Object]string{},
		Spares: func(live metav1.Object) bool {
			return live.GetAnnotations()[helmkube.ResourcePolicyAnno] == helmkube.KeepPolicy
		},
	}
	for _, next := range after {
		if next.class != "" {
			change.Classes[next.object] = next.class
		}
		// A type that the chart never set is someone else's, and stays.
		stated := next.serviceType
		if at := slices.IndexFunc(before, func(d document) bool { return d.object == next.object }); at >= 0 {
			stated = cmp.Or(stated, before[at].serviceType)
		}
		if stated != "" && next.serviceType != corev1.ServiceTypeLoadBalancer {
			change.Retyped = append(change.Retyped, next.object)
		}
	}
	return change
}

// UninstallLosses implements kube.Releases.
func (c *Client) UninstallLosses(ctx context.Context, namespace, name string) ([]kube.Loss, error) {
	stored, err := c.stored(ctx, namespace, name)
	if errors.Is(err, kube.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	deleted := slices.DeleteFunc(documentsIn(stored.Manifest, namespace), func(d document) bool { return d.keep })
	return c.inspector.Losses(ctx, kubeloss.Change{
		Deleted: objectsOf(deleted),
		Spares:  func(live metav1.Object) bool { return live.GetAnnotations()["meta.helm.sh/release-name"] != name },
	})
}
