package kubemodel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
)

// document is what the model reads of any object.
type document struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Metadata   struct {
		Namespace   string            `json:"namespace"`
		Name        string            `json:"name"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec json.RawMessage `json:"spec"`

	spec knownSpec
}

// knownSpec is the spec of a workload, a Service, a Gateway, a PersistentVolume or a CustomResourceDefinition.
type knownSpec struct {
	gatewaySpec
	CSI struct {
		VolumeHandle         string
		NodePublishSecretRef struct{ Namespace, Name string }
	}
	Group    string `json:"group"`
	Type     string `json:"type"`
	Replicas *int   `json:"replicas"`
	Ports    []struct {
		Port int `json:"port"`
	} `json:"ports"`
	Names           struct{ Kind string }
	Local, HostPath *struct{}
	ClaimRef        *struct{ Namespace, Name string }
	NodeAffinity    struct {
		Required struct {
			NodeSelectorTerms []struct{ MatchExpressions []struct{ Values []string } }
		}
	}
	Template struct {
		Spec struct {
			Tolerations  []toleration      `json:"tolerations"`
			NodeSelector map[string]string `json:"nodeSelector"`
			HostNetwork  bool              `json:"hostNetwork"`
			Containers   []struct {
				Image string `json:"image"`
			} `json:"containers"`
		} `json:"spec"`
	} `json:"template"`
}

const definitionKind = "CustomResourceDefinition"

func (d document) object() kube.Object {
	o := kube.Object{APIVersion: d.APIVersion, Kind: d.Kind, Namespace: cmp.Or(d.Metadata.Namespace, "default"), Name: d.Metadata.Name}
	clusterWide := []string{"Namespace", "PersistentVolume", "StorageClass", "PriorityClass", "IngressClass", "GatewayClass", definitionKind}
	if slices.Contains(clusterWide, d.Kind) || strings.HasPrefix(d.Kind, "Cluster") {
		o.Namespace = ""
	}
	return o
}

func parseManifest(text []byte) ([]document, error) {
	var all []document
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(text)); ; {
		var d *document
		switch err := decoder.Decode(&d); {
		case errors.Is(err, io.EOF):
			return all, nil
		case err != nil:
			return nil, err
		case d == nil:
			continue
		case d.APIVersion == "" || d.Kind == "" || d.Metadata.Name == "":
			return nil, fmt.Errorf("object %d lacks apiVersion, kind or metadata.name", len(all)+1)
		case isWorkload(d.object()) || d.Kind == "Service" || d.Kind == definitionKind || d.Kind == "PersistentVolume" || d.object().IsGateway():
			if err := json.Unmarshal(d.Spec, &d.spec); err != nil && len(d.Spec) > 0 {
				return nil, fmt.Errorf("%s: %w", d.object(), err)
			}
		}
		if isWorkload(d.object()) && len(d.spec.Template.Spec.Containers) == 0 {
			return nil, fmt.Errorf("%s is invalid: spec.template.spec.containers: Required value", d.object())
		}
		all = append(all, *d)
	}
}

func groupOf(apiVersion string) string {
	group, _, _ := strings.Cut(apiVersion, "/")
	return group
}

// knowsGroup reports whether an API group is built in, or may have come with a release.
func (c *Cluster) knowsGroup(apiVersion string) bool {
	group, _, versioned := strings.Cut(apiVersion, "/")
	builtIn := strings.HasSuffix(group, ".k8s.io") && group != pins.GatewayGroup
	if !versioned || !strings.Contains(group, ".") || builtIn || strings.HasSuffix(group, ".cattle.io") || c.CustomGroups[group] {
		return true
	}
	for _, r := range c.Releases {
		if r.Foreign || strings.Contains(group, r.Name) || strings.Contains(group, strings.TrimSuffix(r.Chart, "-operator")) {
			return true
		}
	}
	return false
}

// ApplyManifest implements kube.Manifests.
func (client *Client) ApplyManifest(ctx context.Context, request kube.ManifestRequest) (kube.Manifest, error) {
	documents, err := parseManifest(request.YAML)
	if err != nil {
		return kube.Manifest{}, fmt.Errorf("%w: %w", kube.ErrRejected, err)
	}
	return put(ctx, client, func(c *Cluster) (kube.Manifest, error) {
		m := kube.Manifest{Name: request.Name, Fingerprint: request.Fingerprint}
		for _, d := range documents {
			if d.Kind == definitionKind {
				c.CustomGroups[d.spec.Group] = true
			}
		}
		if i := slices.IndexFunc(documents, func(d document) bool { return !c.knowsGroup(d.APIVersion) }); i >= 0 {
			return kube.Manifest{}, fmt.Errorf("%w: no matches for kind %q in version %q", kube.ErrUnknownKind, documents[i].Kind, documents[i].APIVersion)
		}
		before := c.Manifests[m.Name]
		if err := request.Approval.Check(c.applyLosses(documents)); err != nil {
			before.Name, before.Fingerprint = m.Name, ""
			c.Manifests[m.Name] = before
			return kube.Manifest{}, err
		}
		for _, d := range documents {
			c.applyDocument(d, false)
			m.Objects = append(m.Objects, d.object())
		}
		left := without(c.onlyIn(m.Name), m.Objects)
		err := request.Approval.Check(c.lossesOf(left, nil))
		if refused, ok := errors.AsType[*kube.UnapprovedError](err); ok {
			m.Kept = refused.Kept()
		}
		for _, object := range without(left, m.Kept) {
			c.deleteObject(object)
		}
		c.Manifests[m.Name] = m
		return m, err
	})
}

// applyLosses returns what applying the documents loses, before anything is pruned.
func (c *Cluster) applyLosses(documents []document) []kube.Loss {
	return append(c.lossesOf(nil, unbalanced(documents)), c.reclassLosses(documents)...)
}

// unbalanced returns the Services of any type but LoadBalancer.
func unbalanced(documents []document) (services []kube.Object) {
	for _, d := range documents {
		if d.Kind == "Service" && d.spec.Type != balancedType {
			services = append(services, d.object())
		}
	}
	return services
}

// onlyIn returns the objects that may be deleted with a manifest: those that no other has.
func (c *Cluster) onlyIn(manifest string) []kube.Object {
	objects := slices.Concat(c.Manifests[manifest].Objects, c.Manifests[manifest].Kept)
	for name, m := range c.Manifests {
		if name != manifest {
			objects = without(objects, m.Objects)
		}
	}
	return slices.DeleteFunc(objects, isSystemNamespace)
}

func isSystemNamespace(o kube.Object) bool {
	return o.Kind == "Namespace" && (o.Name == "default" || strings.HasPrefix(o.Name, "kube-"))
}

// ManifestLosses implements kube.Losses.
func (client *Client) ManifestLosses(ctx context.Context, wanted []kube.ManifestRequest) ([]kube.Loss, error) {
	return get(ctx, client, func(c *Cluster) (losses []kube.Loss, _ error) {
		add := func(manifest string, found []kube.Loss) {
			for _, l := range found {
				l.Manifest = manifest
				losses = append(losses, l)
			}
		}
		var staying []kube.Object
		for _, request := range wanted {
			if m := c.Manifests[request.Name]; m.Fingerprint == request.Fingerprint && len(m.Kept) == 0 {
				staying = append(staying, m.Objects...)
				continue
			}
			documents, err := parseManifest(request.YAML)
			if err != nil {
				return nil, fmt.Errorf("read the manifest %s: %w", request.Name, err)
			}
			for _, d := range documents {
				staying = append(staying, d.object())
			}
			add(request.Name, c.applyLosses(documents))
		}
		for _, name := range slices.Sorted(maps.Keys(c.Manifests)) {
			left := without(slices.Concat(c.Manifests[name].Objects, c.Manifests[name].Kept), staying)
			add(name, c.lossesOf(slices.DeleteFunc(left, isSystemNamespace), nil))
		}
		return losses, nil
	})
}

func (c *Cluster) applyDocument(d document, byHand bool) {
	switch pod := d.spec.Template.Spec; {
	case isWorkload(d.object()):
		template := podTemplate{Tolerations: pod.Tolerations, NodeSelector: pod.NodeSelector, HostNetwork: pod.HostNetwork}
		template.setReference(pod.Containers[0].Image)
		c.setWorkload(d.object(), template, max(*cmp.Or(d.spec.Replicas, new(1)), 0))
	case d.Kind == "Service":
		s := service{Object: d.object(), Balanced: d.spec.Type == balancedType, Annotations: d.Metadata.Annotations}
		for _, port := range d.spec.Ports {
			s.Ports = append(s.Ports, port.Port)
		}
		c.setService(s)
	default:
		c.setObject(d.stored(byHand))
	}
}

// stored takes each value in a local volume's affinity for a node's name.
func (d document) stored(byHand bool) stored {
	o := stored{Object: d.object(), ByHand: byHand, Defines: d.spec.Group + "/" + d.spec.Names.Kind}
	if o.Object.IsGateway() {
		o.Gateway = &d.spec.gatewaySpec
	}
	if secret := d.spec.CSI.NodePublishSecretRef; secret.Name != "" {
		o.Handle, o.Secret = d.spec.CSI.VolumeHandle, key(secret.Namespace, secret.Name)
	}
	if claim := d.spec.ClaimRef; claim != nil {
		o.Claim = key(claim.Namespace, claim.Name)
	}
	for _, term := range d.spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, expression := range term.MatchExpressions {
			if d.spec.Local != nil || d.spec.HostPath != nil {
				o.Nodes = append(o.Nodes, expression.Values...)
			}
		}
	}
	return o
}

// ListManifests implements kube.Manifests.
func (client *Client) ListManifests(ctx context.Context) ([]kube.Manifest, error) {
	return get(ctx, client, func(c *Cluster) (all []kube.Manifest, _ error) {
		for _, name := range slices.Sorted(maps.Keys(c.Manifests)) {
			all = append(all, c.Manifests[name])
		}
		return all, nil
	})
}

// DeleteManifest implements kube.Manifests.
func (client *Client) DeleteManifest(ctx context.Context, name string, approval kube.Approval) error {
	return client.do(ctx, func(c *Cluster) error {
		objects := c.onlyIn(name)
		if err := approval.Check(c.lossesOf(objects, nil)); err != nil {
			return err
		}
		for _, object := range objects {
			c.deleteObject(object)
		}
		delete(c.Manifests, name)
		return nil
	})
}

// ForgetManifest implements kube.Manifests.
func (client *Client) ForgetManifest(ctx context.Context, name string) error {
	return client.do(ctx, func(c *Cluster) error {
		delete(c.Manifests, name)
		return nil
	})
}
