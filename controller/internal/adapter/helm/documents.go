package helm

import (
	"encoding/json"
	"slices"
	"strings"

	helmkube "helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/kube"
)

// document is what hkctl reads of one object in a release's manifest.
type document struct {
	object kube.Object
	// keep tells Helm not to delete it.
	keep bool
	// serviceType is empty unless it is a Service that states one.
	serviceType corev1.ServiceType
	// class is empty unless it is a Gateway.
	class string
}

// head is an object, or a list of them.
type head struct {
	metav1.TypeMeta
	Metadata struct {
		Namespace, Name string
		Annotations     struct {
			Policy string `json:"helm.sh/resource-policy"`
		}
	}
	Spec  json.RawMessage
	Items json.RawMessage
}

func documentsIn(manifest, namespace string) []document {
	var documents []document
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest)); ; {
		var h head
		// Helm stores only what it has parsed, so an error is the end of the stream.
		if err := decoder.Decode(&h); err != nil {
			return documents
		}
		var heads []head
		if json.Unmarshal(h.Items, &heads) != nil || !strings.HasSuffix(h.Kind, "List") {
			heads = []head{h}
		}
		for _, h := range heads {
			if h.Metadata.Name != "" {
				documents = append(documents, h.document(namespace))
			}
		}
	}
}

func (h head) document(namespace string) document {
	d := document{
		object: kube.Object{APIVersion: h.APIVersion, Kind: h.Kind, Namespace: h.Metadata.Namespace, Name: h.Metadata.Name},
		keep:   h.Metadata.Annotations.Policy == helmkube.KeepPolicy,
	}
	namespaced := []string{"Deployment", "DaemonSet", "StatefulSet", "Job", "Service", "PersistentVolumeClaim", "Gateway"}
	if d.object.Namespace == "" && slices.Contains(namespaced, h.Kind) {
		d.object.Namespace = namespace
	}
	var spec struct {
		Type             corev1.ServiceType
		GatewayClassName string
	}
	if (kubeloss.IsService(d.object) || d.object.IsGateway()) && json.Unmarshal(h.Spec, &spec) == nil {
		d.serviceType, d.class = spec.Type, spec.GatewayClassName
	}
	return d
}

func objectsOf(documents []document) []kube.Object {
	objects := make([]kube.Object, len(documents))
	for i, d := range documents {
		objects[i] = d.object
	}
	return objects
}

// objectsIn leaves out data that Helm is told to keep, since uninstalling does not delete it.
func objectsIn(manifest, namespace string) []kube.Object {
	return objectsOf(slices.DeleteFunc(documentsIn(manifest, namespace), func(d document) bool { return d.keep && d.object.HoldsData() }))
}
