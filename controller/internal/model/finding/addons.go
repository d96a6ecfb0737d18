package finding

// Mistakes about add-ons that the cluster file alone shows.
var (
	AddonNowhereToRun = define(Kind{
		Code: "addon-nowhere-to-run", Area: AreaFile, Blocking: true,
		Cause: "Every pool has a taint that an add-on does not tolerate, or lacks a label that it selects.",
		Fix:   "Add a pool without taints, give the add-on tolerations in its values, or switch it off.",
	})
	AddonNeeds = define(Kind{
		Code: "addon-needs", Area: AreaFile, Blocking: true,
		Cause: "An add-on needs a value, another add-on or a Kubernetes version that the cluster does not have.",
		Fix:   "Give it what the message names, or switch it off.",
	})
	AddonOlderThanK3s = define(Kind{
		Code: "addon-older-than-k3s", Area: AreaFile, Warning: true,
		Cause: "An add-on's release was made for an older Kubernetes than the cluster is to run. Its chart does not refuse the newer one.",
		Fix:   "Choose an older `k3s.version` or a newer hkctl, or set the add-on's `version` to a release that supports this Kubernetes.",
	})
)

// Faults of add-ons, and of the user's charts and manifests.
var (
	ChartNotFound = define(Kind{
		Code: "chart-not-found", Area: AreaKubernetes, Blocking: true,
		Cause: "The chart repository answered, but has no such chart or version, or refused the credentials.",
		Fix:   "Correct the chart's repository, name, version or credentials, and apply again.",
	})
	ChartUnreachable = define(Kind{
		Code: "chart-unreachable", Area: AreaKubernetes,
		Cause: "The controller cannot download a chart. It keeps trying.",
		Fix:   "Check the repository's address, and that control planes may reach it; or set HKCTL_CHART_MIRROR and apply again.",
	})
	AddonNotDeployed = define(Kind{
		Code: "addon-not-deployed", Area: AreaKubernetes,
		Cause: "A workload that k3s deploys at each start of a control plane, such as CoreDNS, is missing.",
		Fix:   "Run `hkctl node restart` on a control plane. If you run your own DNS, add `coredns` to `k3s.server_config.disable`, and apply.",
	})
	AddonRejected = define(Kind{
		Code: "addon-rejected", Area: AreaKubernetes, Blocking: true,
		Cause: "The chart or the Kubernetes API refuses a value or an object.",
		Fix:   "Correct what the evidence names, and apply again. `hkctl render` shows the final values.",
	})
	AddonInstallFailed = define(Kind{
		Code: "addon-install-failed", Area: AreaKubernetes,
		Cause: "Installing or removing a release or manifest keeps failing. Nothing is uninstalled because of it, and hkctl keeps trying.",
		Fix:   "See the evidence. A kind that is not known needs the chart or manifest that defines it.",
	})
	LossesUnknown = define(Kind{
		Code: "losses-unknown", Area: AreaKubernetes, Warning: true,
		Cause: "Kubernetes or a chart could not be read, so the plan may lack a loss. hkctl stops before any loss that the plan did not show.",
		Fix:   "If the apply stops with `loss-not-approved`, plan and apply again.",
	})
	AddonUnschedulable = define(Kind{
		Code: "addon-unschedulable", Area: AreaKubernetes, Blocking: true,
		Cause: "No node can take an add-on's pod. It is only a warning while nodes may still arrive.",
		Fix:   "Add a node that fits, or change the add-on's tolerations, node selector or requests in its values.",
	})
	AddonImageInvalid = define(Kind{
		Code: "addon-image-invalid", Area: AreaKubernetes, Blocking: true,
		Cause: "A pod's image does not exist, is not built for the node's architecture, or needs credentials.",
		Fix:   "Correct the image in the add-on's values, or give credentials under node.registries, and apply again.",
	})
	AddonRegistryUnreachable = define(Kind{
		Code: "addon-registry-unreachable", Area: AreaKubernetes,
		Cause: "A node cannot pull an image: the registry is unreachable, or refuses that node's address.",
		Fix:   "Check the image's name. Then set a mirror under node.registries, or get a new address with `hkctl node replace`.",
	})
	AddonCrashing = define(Kind{
		Code: "addon-crashing", Area: AreaKubernetes,
		Cause: "A container of an add-on keeps exiting.",
		Fix:   "See its last log lines in the evidence, correct the add-on's values, and apply again.",
	})
	AddonTokenRefused = define(Kind{
		Code: "addon-token-refused", Area: AreaKubernetes, Blocking: true,
		Cause: "The cloud controller manager, the CSI driver or the autoscaler has a token that Hetzner refuses. If the controller's is refused too, this is part of `token-rejected`.",
		Fix:   "Make a Read & Write token in the project, put it in HCLOUD_TOKEN, and run `hkctl rotate hetzner-token`.",
	})
	AddonMisconfigured = define(Kind{
		Code: "addon-misconfigured", Area: AreaKubernetes,
		Cause: "Kubernetes cannot create an add-on's pod or container, for want of a Secret or because a rule forbids it.",
		Fix:   "Create what the evidence names, or correct the add-on's values, and apply again.",
	})
	AddonNotReady = define(Kind{
		Code: "addon-not-ready", Area: AreaKubernetes, Blocking: true,
		Cause: "An add-on made no progress for ten minutes, for no reason that hkctl knows.",
		Fix:   "Look at the pods in the evidence with `kubectl describe` and `kubectl logs`.",
	})
	ServiceNoLoadBalancer = define(Kind{
		Code: "service-no-load-balancer", Area: AreaKubernetes,
		Cause: "A Service of type LoadBalancer has no address.",
		Fix:   "See the Service's events in the evidence. Check its load-balancer.hetzner.cloud annotations and the project's limit on load balancers.",
	})
	LoadBalancerUnhealthy = define(Kind{
		Code: "load-balancer-unhealthy", Area: AreaKubernetes,
		Cause: "The ingress load balancer's health checks fail. It is only a warning while some targets pass.",
		Fix:   "Check that the load balancer may reach the nodes' ports, and that no node is excluded from load balancers by a label.",
	})
	PoolBelowMinimum = define(Kind{
		Code: "pool-below-minimum", Area: AreaKubernetes, Warning: true,
		Cause: "cluster-autoscaler has not brought a pool to its minimum in ten minutes. Its type may be sold out, or the project at its limit.",
		Fix:   "See why with `kubectl -n kube-system logs deployment/cluster-autoscaler`. Choose another type or location if it is sold out.",
	})
	AutoscalerConfig = define(Kind{
		Code: "autoscaler-config", Area: AreaKubernetes, Blocking: true,
		Cause: "The autoscaled pools cannot be expressed in cluster-autoscaler's configuration.",
		Fix:   "Change the autoscaled pools as the message says, and apply again.",
	})
)
