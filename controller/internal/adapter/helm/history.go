package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hkctl/hkctl/controller/kube"
)

// revision is the labels of one of the Secrets that Helm stores releases in.
// Reading those first spares decoding a whole chart for each.
type revision struct {
	namespace, release, secret string
	number                     int
	status                     common.Status
	ours                       bool
}

func (r revision) wasDeployed() bool {
	return r.status == common.StatusDeployed || r.status == common.StatusSuperseded
}

func latest(history []revision) revision {
	if len(history) == 0 {
		return revision{}
	}
	return history[len(history)-1]
}

// history returns a release's revisions, oldest first.
func (c *Client) history(ctx context.Context, namespace, name string) ([]revision, error) {
	return c.revisions(ctx, namespace, "name="+name)
}

func (c *Client) revisions(ctx context.Context, namespace, selector string) ([]revision, error) {
	list, err := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace).
		List(ctx, metav1.ListOptions{LabelSelector: "owner=helm," + selector})
	if err != nil {
		return nil, fmt.Errorf("list Helm's releases: %w", err)
	}
	var all []revision
	for _, item := range list.Items {
		if number, err := strconv.Atoi(item.Labels["version"]); err == nil {
			_, ours := item.Labels[fingerprintLabel]
			all = append(all, revision{
				namespace: item.Namespace, release: item.Labels["name"], secret: item.Name,
				number: number, status: common.Status(item.Labels["status"]), ours: ours,
			})
		}
	}
	slices.SortFunc(all, func(a, b revision) int {
		return cmp.Or(cmp.Compare(a.namespace, b.namespace), cmp.Compare(a.release, b.release), cmp.Compare(a.number, b.number))
	})
	return all, nil
}

func (s *session) read(r revision) (*release.Release, error) {
	stored, err := s.Releases.Get(r.release, r.number)
	if err != nil {
		return nil, fmt.Errorf("read revision %d of the release %s: %w", r.number, r.release, err)
	}
	known, ok := stored.(*release.Release)
	if !ok || known.Info == nil {
		return nil, fmt.Errorf("the release %s is stored in a format that this hkctl does not know; use a newer one", r.release)
	}
	return known, nil
}

// GetRelease implements kube.Releases.
func (c *Client) GetRelease(ctx context.Context, namespace, name string) (kube.Release, error) {
	stored, err := c.stored(ctx, namespace, name)
	if err != nil {
		return kube.Release{}, err
	}
	return describe(stored), nil
}

// stored returns the latest revision of a release of hkctl's.
func (c *Client) stored(ctx context.Context, namespace, name string) (*release.Release, error) {
	history, err := c.history(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	last := latest(history)
	if !last.ours || last.status == common.StatusUninstalled {
		return nil, fmt.Errorf("release %s/%s: %w", namespace, name, kube.ErrNotFound)
	}
	s, err := c.open(ctx, namespace)
	if err != nil {
		return nil, err
	}
	return s.read(last)
}

// ListReleases implements kube.Releases.
func (c *Client) ListReleases(ctx context.Context) ([]kube.Release, error) {
	all, err := c.revisions(ctx, metav1.NamespaceAll, fingerprintLabel)
	if err != nil {
		return nil, err
	}
	var releases []kube.Release
	for _, r := range slices.CompactFunc(all, func(a, b revision) bool { return a.namespace == b.namespace && a.release == b.release }) {
		found, err := c.GetRelease(ctx, r.namespace, r.release)
		if err == nil {
			releases = append(releases, found)
		} else if !errors.Is(err, kube.ErrNotFound) {
			return nil, err
		}
	}
	return releases, nil
}

// ForgetRelease implements kube.Releases. The latest revision goes last, so that an interrupted call is made again.
func (c *Client) ForgetRelease(ctx context.Context, namespace, name string) error {
	history, err := c.history(ctx, namespace, name)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"labels":{%q:null,%q:null}}}`, fingerprintLabel, wholeLabel)
	secrets := c.metadata.Resource(corev1.SchemeGroupVersion.WithResource("secrets")).Namespace(namespace)
	for _, r := range history {
		if _, err := secrets.Patch(ctx, r.secret, types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return fmt.Errorf("hand over the release %s: %w", name, err)
		}
	}
	return nil
}

func describe(stored *release.Release) kube.Release {
	described := kube.Release{
		Namespace: stored.Namespace, Name: stored.Name, Fingerprint: stored.Labels[fingerprintLabel],
		Deployed: stored.Info.Status == common.StatusDeployed, Objects: objectsIn(stored.Manifest, stored.Namespace),
	}
	if stored.Chart != nil && stored.Chart.Metadata != nil {
		described.ChartVersion = stored.Chart.Metadata.Version
	}
	// A hook's pod is the usual reason that a release stays pending.
	for _, hook := range stored.Hooks {
		if !described.Deployed && hook.Kind == "Job" {
			described.Objects = append(described.Objects, objectsIn(hook.Manifest, stored.Namespace)...)
		}
	}
	return described
}
