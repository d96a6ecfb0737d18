package helm

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"github.com/hkctl/hkctl/controller/kube"
)

// The API server serves a new kind within a second or so.
const (
	kindPoll    = 100 * time.Millisecond
	kindTimeout = 30 * time.Second
)

// createKinds returns once the session knows the kinds that were missing.
func (c *Client) createKinds(ctx context.Context, s *session, request kube.ReleaseRequest) error {
	files := []string{request.Kinds.YAML}
	if source := request.Chart; request.Kinds.Chart != "" {
		source.Name = request.Kinds.Chart
		loaded, err := c.charts.load(ctx, source)
		if err != nil {
			return err
		}
		rendered, err := renderDefaults(loaded)
		if err != nil {
			return mark(kube.ErrRejected, fmt.Errorf("render the chart %s: %w", source.Name, err))
		}
		files = append(files, rendered...)
	}
	definitions, err := definitionsIn(files)
	if err != nil {
		return mark(kube.ErrRejected, fmt.Errorf("read the kinds that %s needs: %w", request.Name, err))
	}
	client, err := dynamic.NewForConfig(c.config)
	if err != nil {
		return fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	kinds := client.Resource(schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"})
	created, err := c.ensureGatewayKinds(ctx, kinds, request.Kinds.Gateway)
	if err != nil {
		return err
	}
	for _, definition := range definitions {
		if _, err := kinds.Create(ctx, definition, metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
			continue
		} else if err != nil {
			return Classify(fmt.Errorf("create the kind %s: %w", definition.GetName(), err))
		}
		created = append(created, definedKind(definition))
	}
	return s.awaitKinds(ctx, created)
}

// definedKind is for a definition that the API server has checked.
func definedKind(definition *unstructured.Unstructured) schema.GroupKind {
	group, _, _ := unstructured.NestedString(definition.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(definition.Object, "spec", "names", "kind")
	return schema.GroupKind{Group: group, Kind: kind}
}

func (s *session) awaitKinds(ctx context.Context, kinds []schema.GroupKind) error {
	mapper, err := s.RESTClientGetter.ToRESTMapper()
	if err != nil {
		return err
	}
	for _, kind := range kinds {
		err := wait.PollUntilContextTimeout(ctx, kindPoll, kindTimeout, true, func(context.Context) (bool, error) {
			_, err := mapper.RESTMapping(kind)
			if meta.IsNoMatchError(err) {
				meta.MaybeResetRESTMapper(mapper)
				return false, nil
			}
			return true, err
		})
		if err != nil {
			return fmt.Errorf("wait for the kind %s to be served: %w", kind, err)
		}
	}
	return nil
}

func renderDefaults(loaded *chart.Chart) ([]string, error) {
	values, err := util.ToRenderValues(loaded, nil, common.ReleaseOptions{Name: loaded.Name(), IsInstall: true}, nil)
	if err != nil {
		return nil, err
	}
	files, err := engine.Render(loaded, values)
	maps.DeleteFunc(files, isNotes)
	return slices.Collect(maps.Values(files)), err
}

func isNotes(name, _ string) bool { return path.Base(name) == "NOTES.txt" }

func definitionsIn(files []string) ([]*unstructured.Unstructured, error) {
	var definitions []*unstructured.Unstructured
	for _, file := range files {
		for _, document := range releaseutil.SplitManifests(file) {
			var object unstructured.Unstructured
			if err := yaml.Unmarshal([]byte(document), &object.Object); err != nil {
				return nil, err
			}
			if object.GetKind() == "CustomResourceDefinition" {
				definitions = append(definitions, &object)
			}
		}
	}
	return definitions, nil
}
