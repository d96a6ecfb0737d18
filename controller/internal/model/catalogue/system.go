package catalogue

import (
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func ccmValues(t target) values {
	private := t.Network.Private.On()
	env := values{
		// Without a default, a Service with no annotation gets no load balancer.
		"HCLOUD_LOAD_BALANCERS_LOCATION":                values{"value": t.Ingress.LoadBalancer.Location},
		"HCLOUD_LOAD_BALANCERS_ENABLED":                 envSwitch(!t.ServiceLB()),
		"HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP":          envSwitch(private),
		"HCLOUD_LOAD_BALANCERS_DISABLE_PRIVATE_INGRESS": envSwitch(private),
		"HCLOUD_NETWORK_ROUTES_ENABLED":                 envSwitch(t.Network.NativeRouting),
		"HCLOUD_SERVER_CACHE_MODE":                      values{"value": ccmServerCache},
	}
	if t.facts.HetznerEndpoint != "" {
		env["HCLOUD_ENDPOINT"] = values{"value": t.facts.HetznerEndpoint}
	}
	return t.withRobot(t.onCloudServers(values{
		"env": env,
		// On even with no private network, where the Secret's "network" is empty:
		// it is the chart's only way to the host's network, which needs no CNI.
		"networking": values{"enabled": true, "clusterCIDR": t.Network.PodCIDR.String()},
		"args":       ccmArgs(t),
		// The old pod holds the host's ports, so it must go first.
		"strategy":              values{"type": "RollingUpdate", "rollingUpdate": values{"maxSurge": 0, "maxUnavailable": 1}},
		"additionalTolerations": t.beforeNodesAreReady(),
	}))
}

func envSwitch(on bool) values { return values{"value": strconv.FormatBool(on)} }

func csiValues(t target) values {
	controller := values{
		"hcloudVolumeDefaultLocation": t.HomeLocation(),
		"volumeExtraLabels":           values{clusterLabel: t.facts.ClusterID},
		"tolerations":                 t.onControlPlanes(),
		"podAnnotations":              evictable(),
	}
	if t.facts.HetznerEndpoint != "" {
		controller["extraEnvVars"] = []values{{"name": "HCLOUD_ENDPOINT", "value": t.facts.HetznerEndpoint}}
	}
	return t.withVolumeTopology(values{"controller": t.onCloudServers(controller), "node": values{"podSecurityContext": driverPodContext()}})
}

// driverPodContext is for a CSI driver's pod. Its sidecars share sockets with the kubelet
// and the privileged driver, which SELinux keeps from an ordinary container.
func driverPodContext() values {
	return values{"seLinuxOptions": values{"type": "spc_t", "level": "s0"}}
}

func metricsServerValues(t target) values {
	return values{"tolerations": t.onControlPlanes(), "podAnnotations": evictable()}
}

func smbValues(t target) values {
	return values{
		"controller":      values{"tolerations": t.onControlPlanes()},
		"podAnnotations":  evictable(),
		"securityContext": driverPodContext(),
		"windows":         values{"enabled": false},
	}
}

func certManagerValues(target) values {
	return values{"crds": values{"enabled": true, "keep": true}}
}

func longhornValues(t target) values {
	replicas := clamp(1, t.untaintedNodes(), 3)
	return values{
		"defaultSettings": values{
			"defaultDataPath":                    "/var/longhorn",
			"kubernetesClusterAutoscalerEnabled": t.AddonEnabled(spec.AddonAutoscaler),
		},
		"persistence": values{"defaultClass": !t.AddonEnabled(spec.AddonCSI), "defaultClassReplicaCount": replicas},
		// This release's policies keep a node's iSCSI client from the volumes, so that none attaches.
		"networkPolicies": values{"restrictInternalTraffic": false},
	}
}

// addLonghornTolerations covers the pods that Longhorn makes itself, its CSI driver and engines, which take theirs from a setting.
func addLonghornTolerations(_ target, r *Release) {
	const setting = "defaultSettings.taintToleration"
	var tolerations []toleration
	if convert(lookup(r.Values, "longhornManager.tolerations"), &tolerations) != nil || len(tolerations) == 0 || lookup(r.Values, setting) != nil {
		return
	}
	var texts []string
	for _, t := range tolerations {
		text := t.Key
		if t.Operator != "Exists" {
			text += "=" + t.Value
		}
		texts = append(texts, text+":"+string(t.Effect))
	}
	r.Values = setAt(r.Values, setting, strings.Join(texts, ";"))
}

func rancherValues(t target) values { return values{"replicas": clamp(1, t.untaintedNodes(), 3)} }
