package kubemodel

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
	"github.com/hkctl/hkctl/lab/autoscaler"
)

const indexTimeout = 10 * time.Second

type release struct {
	kube.Release
	Chart string
	// Foreign is set for a chart from outside the lab, of which nothing is known.
	Foreign   bool
	Forgotten bool
	// Quotas are those that the autoscaler of this release honours.
	Quotas []autoscaler.Quota
}

// InstallRelease implements kube.Releases.
func (client *Client) InstallRelease(ctx context.Context, request kube.ReleaseRequest) (kube.Release, error) {
	rendered, foreign, err := client.render(ctx, request)
	if err == nil {
		err = client.fetchGatewayKinds(ctx, request.Kinds.Gateway, foreign)
	}
	if err != nil {
		return kube.Release{}, err
	}
	return put(ctx, client, func(c *Cluster) (kube.Release, error) {
		if request.Kinds.Gateway.Oldest != "" {
			c.CustomGroups[pins.GatewayGroup] = true
		}
		if len(rendered.others) > 0 && !c.knowsGroup(kube.GatewayAPIVersion) {
			return kube.Release{}, fmt.Errorf("%w: no matches for kind \"GatewayClass\"", kube.ErrUnknownKind)
		}
		if err := request.Approval.Check(c.upgradeLosses(request, rendered)); err != nil {
			return kube.Release{}, err
		}
		r := &release{Chart: request.Chart.Name, Foreign: foreign, Quotas: rendered.quotas, Release: kube.Release{
			Namespace: request.Namespace, Name: request.Name, ChartVersion: request.Chart.Version, Fingerprint: request.Fingerprint,
			Deployed: true, Objects: rendered.objects(request),
		}}
		for _, object := range without(c.objectsOf(r.Namespace, r.Name), r.Objects) {
			c.deleteObject(object)
		}
		c.setWorkload(r.Objects[0], rendered.template, rendered.replicas)
		if rendered.service != nil {
			c.setService(*rendered.service)
		}
		if rendered.claim != nil {
			c.setObject(stored{Object: *rendered.claim})
		}
		for _, other := range rendered.others {
			c.setObject(other)
		}
		c.Releases[key(r.Namespace, r.Name)] = r
		return r.Release, nil
	})
}

func (client *Client) render(ctx context.Context, request kube.ReleaseRequest) (r rendered, foreign bool, err error) {
	if foreign, err = client.findChart(ctx, request.Chart); err != nil {
		return r, false, err
	}
	if r, err = render(request, foreign); err != nil {
		return r, false, fmt.Errorf("%w: %w", kube.ErrRejected, err)
	}
	return r, foreign, nil
}

func (c *Cluster) objectsOf(namespace, name string) []kube.Object {
	if r := c.Releases[key(namespace, name)]; r != nil {
		return r.Objects
	}
	return nil
}

func (c *Cluster) upgradeLosses(request kube.ReleaseRequest, next rendered) []kube.Loss {
	var retyped []kube.Object
	if next.service != nil && !next.service.Balanced {
		retyped = append(retyped, next.service.Object)
	}
	return c.lossesOf(without(c.objectsOf(request.Namespace, request.Name), next.objects(request)), retyped)
}

// InstallLosses implements kube.Releases.
func (client *Client) InstallLosses(ctx context.Context, request kube.ReleaseRequest) ([]kube.Loss, error) {
	if atStake, err := client.UninstallLosses(ctx, request.Namespace, request.Name); len(atStake) == 0 {
		return nil, err
	}
	rendered, _, err := client.render(ctx, request)
	if err != nil {
		return nil, err
	}
	return get(ctx, client, func(c *Cluster) ([]kube.Loss, error) { return c.upgradeLosses(request, rendered), nil })
}

// UninstallLosses implements kube.Releases.
func (client *Client) UninstallLosses(ctx context.Context, namespace, name string) ([]kube.Loss, error) {
	return get(ctx, client, func(c *Cluster) ([]kube.Loss, error) { return c.lossesOf(c.objectsOf(namespace, name), nil), nil })
}

// findChart looks a chart up in a repository of the lab's, which has an IP
// address. Any other is out of reach, and is taken to have the chart.
func (client *Client) findChart(ctx context.Context, chart kube.Chart) (foreign bool, err error) {
	repository, err := url.Parse(chart.Repository)
	if err != nil || strings.HasSuffix(repository.Hostname(), ".invalid") {
		return false, fmt.Errorf("%w: %s: no such host", kube.ErrChartUnreachable, chart.Repository)
	}
	if _, numeric := addressOf(repository); !numeric {
		return true, nil
	}
	var index struct {
		Entries map[string][]struct{} `yaml:"entries"`
	}
	data, err := client.fetch(ctx, repository.JoinPath("index.yaml").String())
	if err == nil {
		err = yaml.Unmarshal(data, &index)
	}
	if err != nil {
		return false, fmt.Errorf("%w: %w", kube.ErrChartUnreachable, err)
	}
	if len(index.Entries[chart.Name]) == 0 {
		return false, fmt.Errorf("%w: %s has no chart %q", kube.ErrChartNotFound, chart.Repository, chart.Name)
	}
	return false, nil
}

func addressOf(u *url.URL) (netip.Addr, bool) {
	address, err := netip.ParseAddr(u.Hostname())
	return address, err == nil
}

func (client *Client) fetch(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Transport: client.Machine.Transport(), Timeout: indexTimeout}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("fetch %s: %s", address, response.Status)
	}
	return io.ReadAll(response.Body)
}

// GetRelease implements kube.Releases.
func (client *Client) GetRelease(ctx context.Context, namespace, name string) (kube.Release, error) {
	return get(ctx, client, func(c *Cluster) (kube.Release, error) {
		if r := c.Releases[key(namespace, name)]; r != nil && !r.Forgotten {
			return r.Release, nil
		}
		return kube.Release{}, notFound("release", name)
	})
}

// ListReleases implements kube.Releases.
func (client *Client) ListReleases(ctx context.Context) ([]kube.Release, error) {
	return get(ctx, client, func(c *Cluster) (all []kube.Release, _ error) {
		for _, name := range slices.Sorted(maps.Keys(c.Releases)) {
			if r := c.Releases[name]; !r.Forgotten {
				all = append(all, r.Release)
			}
		}
		return all, nil
	})
}

// UninstallRelease implements kube.Releases.
func (client *Client) UninstallRelease(ctx context.Context, namespace, name string, approval kube.Approval) error {
	return client.do(ctx, func(c *Cluster) error {
		if r := c.Releases[key(namespace, name)]; r != nil {
			if err := approval.Check(c.lossesOf(r.Objects, nil)); err != nil {
				return err
			}
			for _, object := range r.Objects {
				c.deleteObject(object)
			}
			delete(c.Releases, key(namespace, name))
		}
		return nil
	})
}

// ForgetRelease implements kube.Releases.
func (client *Client) ForgetRelease(ctx context.Context, namespace, name string) error {
	return client.do(ctx, func(c *Cluster) error {
		if r := c.Releases[key(namespace, name)]; r != nil {
			r.Forgotten = true
		}
		return nil
	})
}

// ReleaseVersion returns the version of an installed release's chart.
func (c *Cluster) ReleaseVersion(namespace, name string) (version string) {
	c.read(func() { version = c.Releases[key(namespace, name)].ChartVersion })
	return version
}

// Backdate makes an installed release one of another chart version, with other values.
func (c *Cluster) Backdate(namespace, name, version string) {
	c.write(func() {
		installed := c.Releases[key(namespace, name)]
		installed.ChartVersion, installed.Fingerprint = version, "of "+version
	})
}
