package helm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"golang.org/x/mod/semver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
)

const (
	// releaseAnnotation is upstream's, on each definition.
	releaseAnnotation = pins.GatewayGroup + "/bundle-version"
	// installedAnnotation holds the release that hkctl installed. If the two differ, someone else has taken over.
	installedAnnotation = "hkctl/bundle-version"
)

// ensureGatewayKinds creates those that are missing, upgrades hkctl's own, and returns them all.
// None is ever deleted, since every route of the user's would go with it.
func (c *Client) ensureGatewayKinds(ctx context.Context, definitions dynamic.ResourceInterface, want kube.GatewayKinds) (kinds []schema.GroupKind, err error) {
	if want.Oldest == "" {
		return nil, nil
	}
	c.gatewayKinds.Lock()
	defer c.gatewayKinds.Unlock()
	var due []pins.GatewayKind
	// All are looked at first, so that a refusal leaves no mix of releases.
	for _, pin := range pins.GatewayKinds() {
		name := pin.Resource + "." + pins.GatewayGroup
		live, err := definitions.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			due = append(due, pin)
			continue
		} else if err != nil {
			return nil, fmt.Errorf("read the kind %s: %w", name, err)
		}
		switch have := live.GetAnnotations()[releaseAnnotation]; {
		case have != "" && have == live.GetAnnotations()[installedAnnotation] && semver.Compare(have, pins.GatewayVersion) < 0:
			due = append(due, pin)
		case semver.Compare(semver.MajorMinor(have), want.Oldest) < 0:
			return nil, mark(kube.ErrRejected, fmt.Errorf("the kind %s is of Gateway API %q, and hkctl did not install it; upgrade the Gateway API's kinds to %s or newer", name, have, want.Oldest))
		default:
			kinds = append(kinds, definedKind(live))
		}
	}
	for _, pin := range due {
		definition, err := c.charts.gatewayKind(ctx, pin, want.Mirror)
		if err != nil {
			return nil, err
		}
		if err := unstructured.SetNestedField(definition.Object, pins.GatewayVersion, "metadata", "annotations", installedAnnotation); err != nil {
			return nil, mark(kube.ErrRejected, fmt.Errorf("read %s: %w", pin.File(), err))
		}
		if _, err := definitions.Apply(ctx, definition.GetName(), definition, metav1.ApplyOptions{FieldManager: "hkctl-kinds", Force: true}); err != nil {
			return nil, Classify(fmt.Errorf("apply the kind %s: %w", definition.GetName(), err))
		}
		kinds = append(kinds, definedKind(definition))
	}
	return kinds, nil
}

// gatewayKind downloads one definition. Upstream's must have its pinned SHA-256; a mirror is trusted, as it is with the charts.
func (f *fetcher) gatewayKind(ctx context.Context, pin pins.GatewayKind, mirror string) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	folder := pins.GatewayKindsURL
	// A registry holds no plain files.
	mirrored := mirror != "" && !strings.HasPrefix(mirror, "oci://")
	if mirrored {
		folder = strings.TrimSuffix(mirror, "/") + "/" + pins.GatewayKindsFolder
	}
	location, err := url.Parse(folder + "/" + pin.File())
	if err != nil {
		return nil, mark(kube.ErrChartNotFound, errors.New("the mirror of the charts is not a URL"))
	}
	data, err := f.get(ctx, location, kube.Chart{})
	if err == nil && !mirrored && fmt.Sprintf("%x", sha256.Sum256(data)) != pin.SHA256 {
		err = errors.New("the download does not match its pinned SHA-256")
	}
	if err != nil {
		if err = fmt.Errorf("get the Gateway API's kinds from %s: %w", location.Redacted(), err); errors.Is(err, kube.ErrChartNotFound) {
			return nil, err
		}
		return nil, mark(kube.ErrChartUnreachable, err)
	}
	found, err := definitionsIn([]string{string(data)})
	if err != nil || len(found) != 1 || found[0].GetName() != pin.Resource+"."+pins.GatewayGroup {
		return nil, mark(kube.ErrChartNotFound, fmt.Errorf("%s is not the definition of %s", location.Redacted(), pin.Resource))
	}
	return found[0], nil
}
