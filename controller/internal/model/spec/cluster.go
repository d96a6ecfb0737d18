// Package spec is the typed cluster file.
//
// A Cluster travels from hkctl to the controller, and is stored, as JSON with
// its defaults applied and its secrets and local files resolved. JSON keys equal
// the file's keys. The comments on fields are the descriptions in the JSON
// Schema and in docs/cluster-file.md, so they are written for users.
package spec

// Version is the newest version of the cluster file that this build reads.
const Version = 1

// Cluster is one cluster file.
type Cluster struct {
	// The version of this file format: 1.
	Version int `json:"version" required:"true"`
	// The cluster's name, which starts the name of every server: lower-case letters, digits and dashes.
	Name string `json:"name" required:"true"`
	// The operating system of every pool that names none.
	OS OS `json:"os,omitzero"`
	// The k3s version and the settings passed to it.
	K3s K3s `json:"k3s,omitzero"`
	// The pools that run the Kubernetes API, etcd and the controller. Use one server in all, or three.
	ControlPlanes []Pool `json:"control_planes" required:"true"`
	// The pools that run workloads.
	Workers []Pool `json:"workers,omitzero"`
	// Whether workloads may run on control planes. Unless set, they may only when there are no static workers.
	ScheduleOnControlPlanes Toggle `json:"schedule_on_control_planes,omitzero"`
	// Settings for the operating system of every node. A pool's own `node` is laid over them.
	Node Node `json:"node,omitzero"`
	// How the Kubernetes API is reached, and who may sign in to it.
	API API `json:"api,omitzero"`
	// Address ranges and the pod network.
	Network Network `json:"network,omitzero"`
	// Credentials for Hetzner's Robot. With them, load balancers target the dedicated servers of external pools, and `hkctl node reset` works on those.
	Robot *Robot `json:"robot,omitzero"`
	// Hetzner's firewall, which filters the servers' public interfaces.
	Firewall Firewall `json:"firewall,omitzero"`
	// Settings shared by whichever ingress controller is enabled under `addons`.
	Ingress Ingress `json:"ingress,omitzero"`
	// Storage classes for Hetzner's volumes.
	Storage Storage `json:"storage,omitzero"`
	// The add-ons that hkctl installs, by name.
	Addons map[AddonName]Addon `json:"addons,omitzero"`
	// Settings for cluster-autoscaler, which runs when a pool has `autoscale`.
	Autoscaler Autoscaler `json:"autoscaler,omitzero"`
	// Your own Helm charts. One that leaves this list is uninstalled.
	Charts []Chart `json:"charts,omitzero"`
	// Your own manifests, each a path or a mapping. Objects that leave them are deleted.
	Manifests []Manifest `json:"manifests,omitzero"`
	// How changes that disrupt a node are rolled out, and which happen unattended.
	Rollout Rollout `json:"rollout,omitzero"`
	// Backups of etcd and the cluster record.
	Backup Backup `json:"backup,omitzero"`
	// Webhooks that are told of findings as they appear and clear, and of rollouts that finish or stop.
	Notify []Notify `json:"notify,omitzero"`
	// A URL that is called regularly, and only while the cluster is well.
	Heartbeat *Heartbeat `json:"heartbeat,omitzero"`
	// Settings for hk-controller.
	Controller Controller `json:"controller,omitzero"`
	// Guards against deletion. For servers, see a pool's `delete_protection`.
	DeleteProtection DeleteProtection `json:"delete_protection,omitzero"`
	// Sets the reverse DNS name of each static server's public addresses to SERVER.DOMAIN.
	ReverseDNSDomain string `json:"reverse_dns_domain,omitzero"`
}

// K3s holds the k3s version and settings.
type K3s struct {
	// A channel (stable, v1.34) or a release (v1.34.3+k3s1). The `v` and `+k3s1` may be left out. A channel is resolved once and recorded.
	Version string `json:"version,omitzero"`
	// Arguments for every kubelet, as name=value.
	KubeletArgs []string `json:"kubelet_args,omitzero"`
	// Any other keys for k3s on control planes. The keys that hkctl owns are refused.
	ServerConfig K3sConfig `json:"server_config,omitzero"`
	// Any other keys for k3s on workers. The keys that hkctl owns are refused.
	AgentConfig K3sConfig `json:"agent_config,omitzero"`
}

// API says how the Kubernetes API is reached.
type API struct {
	// A Hetzner load balancer in front of the control planes.
	LoadBalancer APILoadBalancer `json:"load_balancer,omitzero"`
	// The name or address that kubeconfigs use. It is added to the certificate; its DNS record is yours to make.
	Hostname string `json:"hostname,omitzero"`
	// Further names and addresses for the API's certificate.
	TLSNames []string `json:"tls_names,omitzero"`
	// Lets people sign in with an OpenID Connect provider.
	OIDC *OIDC `json:"oidc,omitzero"`
}

// APILoadBalancer is the load balancer for the Kubernetes API.
type APILoadBalancer struct {
	// Whether to create it. Unless set, true if this section is written.
	Enabled bool `json:"enabled,omitzero"`
	// Hetzner's load balancer type.
	Type string `json:"type,omitzero" lower:"true"`
	// Its location. Unless set, that of the first control plane.
	Location string `json:"location,omitzero" lower:"true"`
	// Whether it has public addresses.
	Public Toggle `json:"public,omitzero"`
}

// OIDC holds the API server's OpenID Connect settings.
type OIDC struct {
	// The provider's https address.
	IssuerURL string `json:"issuer_url" required:"true"`
	// The client that tokens must be issued for.
	ClientID string `json:"client_id" required:"true"`
	// The claim that holds the user's name.
	UsernameClaim string `json:"username_claim,omitzero"`
	// Text put before each user's name.
	UsernamePrefix string `json:"username_prefix,omitzero"`
	// The claim that holds the user's groups.
	GroupsClaim string `json:"groups_claim,omitzero"`
	// Text put before each group's name.
	GroupsPrefix string `json:"groups_prefix,omitzero"`
}

// Controller holds the settings of hk-controller.
type Controller struct {
	// Whether `hkctl exec` may run commands on nodes.
	Exec Toggle `json:"exec,omitzero"`
	// How long an agent's certificate lasts. It is renewed at half that.
	NodeCertificateLifetime Duration `json:"node_certificate_lifetime,omitzero"`
	// How long a new server may take to dial, and then k3s to start, before that is a finding.
	BootTimeout Duration `json:"boot_timeout,omitzero"`
	// Prometheus metrics.
	Metrics Metrics `json:"metrics,omitzero"`
}

// Metrics says whether and where the controller serves Prometheus metrics.
type Metrics struct {
	// Whether each control plane serves /metrics over HTTP, behind the Service kube-system/hkctl-metrics. Unless set, true if this section is written. The firewall does not open the port.
	Enabled bool `json:"enabled,omitzero"`
	// The port to serve them on.
	Port int `json:"port,omitzero"`
}

// DeleteProtection says what is guarded against deletion.
type DeleteProtection struct {
	// Makes `hkctl destroy` refuse until this is switched off.
	Cluster bool `json:"cluster,omitzero"`
	// Sets Hetzner's protection on the load balancers of the API and the ingress.
	LoadBalancers bool `json:"load_balancers,omitzero"`
	// Sets Hetzner's protection on the pools' volumes.
	Volumes bool `json:"volumes,omitzero"`
	// Sets Hetzner's protection on floating IPs.
	FloatingIPs bool `json:"floating_ips,omitzero"`
}
