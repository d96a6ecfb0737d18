package kubemodel

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/autoscaler"
)

// settings are the values that charts commonly have for their main workload.
type settings struct {
	Replicas              *int              `json:"replicas"`
	ReplicaCount          *int              `json:"replicaCount"`
	Tolerations           []toleration      `json:"tolerations"`
	AdditionalTolerations []toleration      `json:"additionalTolerations"`
	ExtraTolerations      []toleration      `json:"extraTolerations"`
	NodeSelector          map[string]string `json:"nodeSelector"`
	Affinity              affinity          `json:"affinity"`
	Image                 json.RawMessage   `json:"image"`
	Service               struct {
		Type        string            `json:"type"`
		Annotations map[string]string `json:"annotations"`
	} `json:"service"`
}

// values has settings at each place where a chart of the catalogue keeps them.
type values struct {
	settings
	Controller    settings               `json:"controller"`
	Global        settings               `json:"global"`
	Deployment    settings               `json:"deployment"`
	Persistence   struct{ Enabled bool } `json:"persistence"`
	EnvFromSecret string                 `json:"envFromSecret"`
}

type ccmValues struct {
	Networking struct {
		Enabled     bool   `json:"enabled"`
		ClusterCIDR string `json:"clusterCIDR"`
	} `json:"networking"`
	Robot struct{ Enabled bool }     `json:"robot"`
	Args  map[string]json.RawMessage `json:"args"`
	Env   map[string]struct {
		Value json.RawMessage `json:"value"`
	} `json:"env"`
}

// rendered is the one Deployment, and the Service and the claim if any, that stand for a chart.
type rendered struct {
	template podTemplate
	replicas int
	service  *service
	claim    *kube.Object
	quotas   []autoscaler.Quota
	// others are its Gateways and its classes for them.
	others []stored
}

func render(request kube.ReleaseRequest, foreign bool) (rendered, error) {
	var v values
	// Only a chart of the catalogue is known to have these keys, with these types.
	if err := json.Unmarshal(request.Values, &v); err != nil && len(request.Values) > 0 && !foreign {
		return rendered{}, fmt.Errorf("values of chart %s: %w", request.Chart.Name, err)
	}
	r := rendered{replicas: 1, template: podTemplate{
		Image: "localhost/" + request.Chart.Name + ":lab", Secret: v.EnvFromSecret,
		Revision: fmt.Sprintf("%s-%x", request.Chart.Version, sha256.Sum256(request.Values)),
	}}
	for _, s := range []settings{v.Global, v.settings, v.Deployment, v.Controller} {
		r.replicas = *cmp.Or(s.Replicas, s.ReplicaCount, &r.replicas)
		r.template.Tolerations = slices.Concat(r.template.Tolerations, s.Tolerations, s.AdditionalTolerations, s.ExtraTolerations)
		if s.NodeSelector != nil {
			r.template.NodeSelector = s.NodeSelector
		}
		r.template.NodeTerms = append(r.template.NodeTerms, s.Affinity.Node.Required.Terms...)
		r.template.setImage(s.Image)
	}
	if r.replicas < 0 {
		return r, fmt.Errorf("Deployment %q is invalid: spec.replicas: must be greater than or equal to 0", request.Name) //nolint:staticcheck // Kubernetes' words.
	}
	// A chart of which nothing is known is taken to follow the conventions, as the example does.
	conventional := foreign || request.Chart.Name == "example"
	if own := v.Service; conventional && own.Type != "" {
		r.service = &service{Object: serviceObject(request.Namespace, request.Name), Balanced: own.Type == balancedType, Annotations: own.Annotations, Ports: []int{80}}
	}
	if conventional && v.Persistence.Enabled {
		r.claim = &kube.Object{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: request.Namespace, Name: request.Name}
	}
	if request.Chart.Name == "cilium" || request.Chart.Name == "traefik" {
		if err := r.addGateways(request); err != nil {
			return r, err
		}
	}
	return r, r.specialise(request, v)
}

// objects has the Deployment first.
func (r rendered) objects(request kube.ReleaseRequest) []kube.Object {
	objects := []kube.Object{deployment(request.Namespace, request.Name)}
	if r.service != nil {
		objects = append(objects, r.service.Object)
	}
	if r.claim != nil {
		objects = append(objects, *r.claim)
	}
	for _, other := range r.others {
		objects = append(objects, other.Object)
	}
	return objects
}

func (r *rendered) specialise(request kube.ReleaseRequest, v values) error {
	switch t := &r.template; request.Chart.Name {
	case "hcloud-cloud-controller-manager":
		return t.asCCM(request.Values)
	case "hcloud-csi":
		t.Secret = "hcloud"
	case "cluster-autoscaler":
		t.Role = roleAutoscaler
		return r.readQuotas(request.Values)
	case "cilium", "tigera-operator", "flannel":
		t.Role, t.HostNetwork, t.Tolerations = roleCNI, true, []toleration{{Operator: exists}}
	case "traefik", "ingress-nginx", "kubernetes-ingress":
		own := v.Controller.Service
		if request.Chart.Name == "traefik" {
			own = v.Service
		}
		r.service = &service{
			Object:   serviceObject(request.Namespace, request.Name),
			Balanced: cmp.Or(own.Type, balancedType) == balancedType, Annotations: own.Annotations, Ports: []int{80, 443},
		}
	}
	return nil
}

func (t *podTemplate) asCCM(data []byte) error {
	var v ccmValues
	if err := json.Unmarshal(data, &v); err != nil {
		return fmt.Errorf("values of the CCM's chart: %w", err)
	}
	t.Role, t.Secret, t.HostNetwork, t.Env = roleCCM, "hcloud", v.Networking.Enabled, map[string]string{}
	for name, variable := range v.Env {
		t.Env[name] = scalar(variable.Value)
	}
	if v.Robot.Enabled {
		t.Env["ROBOT_ENABLED"] = "true"
	}
	for _, name := range slices.Sorted(maps.Keys(v.Args)) {
		if value := scalar(v.Args[name]); value != "" {
			t.Args = append(t.Args, "--"+name+"="+value)
		}
	}
	if v.Networking.Enabled && v.Networking.ClusterCIDR != "" {
		t.Args = append(t.Args, "--cluster-cidr="+v.Networking.ClusterCIDR)
	}
	// The chart's own. It tolerates a node that is not ready only once it runs there.
	t.Tolerations = append(t.Tolerations,
		toleration{Key: kube.TaintUninitialized, Value: "true", Effect: noSchedule},
		toleration{Key: "CriticalAddonsOnly", Operator: exists},
		toleration{Key: ControlPlaneLabel, Operator: exists, Effect: noSchedule},
		toleration{Key: taintNotReady, Operator: exists, Effect: noExecute})
	return nil
}

// scalar returns a value as a template prints it, and nothing for null.
func scalar(value json.RawMessage) (text string) {
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

// plausibleTag matches the tags that the model's registries have.
var plausibleTag = regexp.MustCompile(`^(|latest|stable|lab|alpine|v?\d.*)$`)

// setImage reads a chart's image value: a reference, or its parts.
func (t *podTemplate) setImage(value json.RawMessage) {
	var parts struct{ Registry, Repository, Tag string }
	if json.Unmarshal(value, &parts.Repository) != nil && json.Unmarshal(value, &parts) != nil {
		return
	}
	name, _, _ := strings.Cut(t.Image, ":")
	reference := strings.TrimPrefix(parts.Registry+"/"+cmp.Or(parts.Repository, name), "/")
	t.setReference(strings.TrimSuffix(reference+":"+parts.Tag, ":"))
}

func (t *podTemplate) setReference(reference string) {
	host, _, _ := strings.Cut(reference, "/")
	name, _, _ := strings.Cut(reference[strings.LastIndex(reference, "/")+1:], "@")
	_, tag, _ := strings.Cut(name, ":")
	t.Image, t.NoSuchImage = reference, strings.Contains(host, ".invalid") || !plausibleTag.MatchString(tag)
}
