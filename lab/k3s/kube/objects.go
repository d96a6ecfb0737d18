package kube

import "slices"

// Collections.
const (
	Nodes    = "/api/v1/nodes"
	Services = "/api/v1/services"
)

// Uninitialized is the taint that a cloud controller removes from a new Node.
const Uninitialized = "node.cloudprovider.kubernetes.io/uninitialized"

// NodePath returns the path of one Node.
func NodePath(name string) string { return Nodes + "/" + name }

// Meta is an object's metadata. In a patch, a ResourceVersion makes the write
// conditional, and an empty list that is not nil clears the field.
type Meta struct {
	Name              string            `json:"name,omitzero"`
	Namespace         string            `json:"namespace,omitzero"`
	UID               string            `json:"uid,omitzero"`
	ResourceVersion   string            `json:"resourceVersion,omitzero"`
	DeletionTimestamp string            `json:"deletionTimestamp,omitzero"`
	Labels            map[string]string `json:"labels,omitzero"`
	Annotations       map[string]string `json:"annotations,omitzero"`
	Finalizers        []string          `json:"finalizers,omitzero"`
}

// SetFinalizer returns the patch that adds or removes a finalizer.
func (m Meta) SetFinalizer(name string, present bool) Meta {
	finalizers := slices.DeleteFunc(append([]string{}, m.Finalizers...), func(f string) bool { return f == name })
	if present {
		finalizers = append(finalizers, name)
	}
	return Meta{ResourceVersion: m.ResourceVersion, Finalizers: finalizers}
}

// Node is a Node, or a patch of one.
type Node struct {
	Meta   Meta       `json:"metadata,omitzero"`
	Spec   NodeSpec   `json:"spec,omitzero"`
	Status NodeStatus `json:"status,omitzero"`
}

// NodeSpec is the spec of a Node.
type NodeSpec struct {
	PodCIDR    string  `json:"podCIDR,omitzero"`
	ProviderID string  `json:"providerID,omitzero"`
	Taints     []Taint `json:"taints,omitzero"`
}

// Taint keeps pods off a Node.
type Taint struct {
	Key       string `json:"key"`
	Value     string `json:"value,omitzero"`
	Effect    string `json:"effect"`
	TimeAdded string `json:"timeAdded,omitzero"`
}

// NodeStatus is the status of a Node.
type NodeStatus struct {
	Addresses  []Address   `json:"addresses,omitzero"`
	Conditions []Condition `json:"conditions,omitzero"`
}

// Address is one address of a Node.
type Address struct {
	Type    string `json:"type"`
	Address string `json:"address"`
}

// Condition is one condition of a Node.
type Condition struct {
	Type               string `json:"type"`
	Status             string `json:"status"`
	Reason             string `json:"reason,omitzero"`
	Message            string `json:"message,omitzero"`
	LastHeartbeatTime  string `json:"lastHeartbeatTime,omitzero"`
	LastTransitionTime string `json:"lastTransitionTime,omitzero"`
}

// Condition returns the condition of that type, or the zero value.
func (n Node) Condition(kind string) Condition {
	for _, c := range n.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return Condition{}
}

// Ready reports whether the kubelet says that the Node is.
func (n Node) Ready() bool { return n.Condition("Ready").Status == "True" }

// HasTaint reports whether the Node has a taint with that key.
func (n Node) HasTaint(key string) bool {
	return slices.ContainsFunc(n.Spec.Taints, func(t Taint) bool { return t.Key == key })
}

// Address returns the first address of that type, or nothing.
func (n Node) Address(kind string) string {
	for _, a := range n.Status.Addresses {
		if a.Type == kind {
			return a.Address
		}
	}
	return ""
}

// Service is a Service, or a patch of one.
type Service struct {
	Meta   Meta          `json:"metadata,omitzero"`
	Spec   ServiceSpec   `json:"spec,omitzero"`
	Status ServiceStatus `json:"status,omitzero"`
}

// ServiceSpec is the spec of a Service.
type ServiceSpec struct {
	Type              string `json:"type"`
	LoadBalancerClass string `json:"loadBalancerClass,omitzero"`
	Ports             []Port `json:"ports"`
}

// Port is one port of a Service.
type Port struct {
	Protocol string `json:"protocol"`
	Port     int    `json:"port"`
	NodePort int    `json:"nodePort"`
}

// ServiceStatus is the status of a Service.
type ServiceStatus struct {
	LoadBalancer struct {
		Ingress []Ingress `json:"ingress,omitzero"`
	} `json:"loadBalancer,omitzero"`
}

// Ingress is one address of a load balancer.
type Ingress struct {
	IP       string `json:"ip,omitzero"`
	Hostname string `json:"hostname,omitzero"`
}

// Path returns the path of the Service.
func (s Service) Path() string {
	return "/api/v1/namespaces/" + s.Meta.Namespace + "/services/" + s.Meta.Name
}

// WantsLoadBalancer reports whether the default provider should give the Service one.
func (s Service) WantsLoadBalancer() bool {
	return s.Spec.Type == "LoadBalancer" && s.Spec.LoadBalancerClass == "" && s.Meta.DeletionTimestamp == ""
}

// WithIngress returns the status patch that publishes the addresses.
func WithIngress(addresses []Ingress) Service {
	var patch Service
	patch.Status.LoadBalancer.Ingress = append([]Ingress{}, addresses...)
	return patch
}

// Secret is a Secret.
type Secret struct {
	Meta Meta              `json:"metadata"`
	Data map[string][]byte `json:"data"`
}
