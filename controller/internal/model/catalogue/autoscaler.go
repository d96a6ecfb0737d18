package catalogue

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/pins"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// maxVariable is Linux's limit on one environment variable.
	maxVariable = 128 << 10
	// poolImagesFrom is the first minor of the autoscaler that takes an image for each node group.
	poolImagesFrom = 34
	// startupTimeFrom is the first with a liveness limit of its own until one pass has succeeded.
	startupTimeFrom = 36
	// noImage is a selector that matches nothing. An empty one would match any snapshot in the project.
	noImage = "hkctl/no-image"
)

// createTimeout is how long the provider waits for a server to start. After
// its default of 5 minutes, it deletes one whose snapshot is still being copied.
const createTimeout = 15 * time.Minute

func (t target) autoscalerTag() string {
	if own, _ := lookup(t.Addons[spec.AddonAutoscaler].Values, "image.tag").(string); minorOf(own) > 0 {
		return own
	}
	minor := t.minor
	if len(t.mixedPools()) > 0 && minor >= quotasKubernetes {
		minor = max(minor, quotasFrom)
	}
	return cmp.Or(t.Autoscaler.Version, pins.AutoscalerTag(minor))
}

// autoscalerTimeouts keep its liveness check from ending it during a create, which blocks its loop.
func (t target) autoscalerTimeouts() values {
	// One pass can grow a group for waiting pods, and then each group that is below its minimum.
	creates := 1
	groups := t.nodeGroups()
	for _, g := range groups {
		creates += min(g.min, 1)
	}
	pass := time.Duration(creates)*createTimeout + 5*time.Minute
	// Each group can fail in a pass of its own before one succeeds.
	failing := time.Duration(len(groups)+1) * pass
	args := values{
		"max-inactivity": pass.String(), "max-failing-time": failing.String(),
		// A server that was slow to start keeps the default's 15 minutes to join.
		"max-node-provision-time": (createTimeout + 15*time.Minute).String(),
	}
	if minorOf(t.autoscalerTag()) >= startupTimeFrom {
		args["max-startup-time"] = failing.String()
	}
	return args
}

func autoscalerValues(t target) values {
	var groups []values
	priorities := values{}
	for _, g := range t.nodeGroups() {
		groups = append(groups, values{"name": g.Name, "minSize": g.min, "maxSize": g.max, "instanceType": g.Type, "region": g.Location})
		level := strconv.Itoa(g.priority)
		patterns, _ := priorities[level].([]string)
		priorities[level] = append(patterns, "^"+regexp.QuoteMeta(g.Name)+"$")
	}
	args := merge(t.autoscalerTimeouts(), values{"expander": "priority,least-waste", "enforce-node-group-min-size": true, "v": 2})
	if t.usesQuotas() {
		args["capacity-quotas-enabled"] = true
	} else if len(t.mixedPools()) > 0 {
		// The groups of one pool would otherwise add up to more than its maximum.
		args["max-nodes-total"] = t.MaxNodeCount()
	}
	given := map[string]int{}
	for _, arg := range t.Autoscaler.ExtraArgs {
		name, value, hasValue := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if !hasValue {
			value = "true"
		}
		if given[name]++; given[name] > 1 {
			// The chart drops what follows an underscore, which is its way to repeat a flag.
			name += "_" + strconv.Itoa(given[name])
		}
		args[name] = value
	}
	return values{
		"fullnameOverride":   string(spec.AddonAutoscaler),
		"cloudProvider":      "hetzner",
		"image":              values{"tag": t.autoscalerTag()},
		"envFromSecret":      AutoscalerSecret,
		"autoscalingGroups":  groups,
		"expanderPriorities": priorities,
		"extraArgs":          args,
		// It must not run on a node that it may remove.
		"nodeSelector": values{controlPlaneLabel: "true"},
		"tolerations":  t.onControlPlanes(),
	}
}

// clusterConfig is the Hetzner provider's HCLOUD_CLUSTER_CONFIG.
type clusterConfig struct {
	Images images                `json:"imagesForArch"`
	Subnet string                `json:"defaultSubnetIPRange,omitempty"`
	Groups map[string]nodeConfig `json:"nodeConfigs"`
}

type images struct {
	AMD64 string `json:"amd64"`
	ARM64 string `json:"arm64"`
}

type nodeConfig struct {
	CloudInit    string      `json:"cloudInit"`
	Labels       spec.Labels `json:"labels,omitempty"`
	Taints       []nodeTaint `json:"taints,omitempty"`
	ServerLabels spec.Labels `json:"serverLabels"`
	Images       images      `json:"imagesForArch"`
}

type nodeTaint struct {
	Key    string           `json:"key"`
	Value  string           `json:"value,omitempty"`
	Effect spec.TaintEffect `json:"effect"`
}

// AutoscalerInputs is what the autoscaler's environment is made from, besides the cluster file.
type AutoscalerInputs struct {
	Token          string
	Infrastructure *hkctlv1.Infrastructure
	Images         []*hkctlv1.Image
	// UserData is by the name of the pool.
	UserData map[string]string
}

// AutoscalerEnvironment returns the variables of AutoscalerSecret, for a cluster with an autoscaled pool.
func AutoscalerEnvironment(c *spec.Cluster, facts Facts, in AutoscalerInputs) (map[string]string, error) {
	t := newTarget(c, facts)
	config, err := t.clusterConfig(in)
	if err != nil {
		return nil, err
	}
	groups := t.nodeGroups()
	var flags strings.Builder
	for _, g := range groups {
		fmt.Fprintf(&flags, "%d:%d:%s:%s:%s\n", g.min, g.max, g.Type, g.Location, g.Name)
	}
	env := map[string]string{
		"HCLOUD_TOKEN":          in.Token,
		"HCLOUD_CLUSTER_CONFIG": config,
		// The provider has one setting for all pools.
		"HCLOUD_PUBLIC_IPV4":             strconv.FormatBool(slices.ContainsFunc(groups, func(g nodeGroup) bool { return g.Pool.PublicIPv4.On() })),
		"HCLOUD_PUBLIC_IPV6":             strconv.FormatBool(slices.ContainsFunc(groups, func(g nodeGroup) bool { return g.Pool.PublicIPv6.On() })),
		"HCLOUD_SERVER_CREATION_TIMEOUT": strconv.Itoa(int(createTimeout.Minutes())),
		// Not the provider's: its --nodes flags, for whoever runs it in hkctl's place.
		"HKCTL_NODE_GROUPS": flags.String(),
	}
	ids := map[string]int64{"HCLOUD_NETWORK": in.Infrastructure.GetNetworkId(), "HCLOUD_SSH_KEY": in.Infrastructure.GetSshKeyId()}
	// The provider puts it on every server, and Hetzner refuses it on one with no public interface.
	if slices.ContainsFunc(groups, func(g nodeGroup) bool { return !g.Pool.PrivateOnly() }) {
		ids["HCLOUD_FIREWALL"] = in.Infrastructure.GetFirewallId()
	}
	for name, id := range ids {
		if id != 0 {
			env[name] = strconv.FormatInt(id, 10)
		}
	}
	if facts.HetznerEndpoint != "" {
		env["HCLOUD_ENDPOINT"] = facts.HetznerEndpoint
	}
	return env, nil
}

func (t target) clusterConfig(in AutoscalerInputs) (string, error) {
	config := clusterConfig{Groups: map[string]nodeConfig{}}
	if t.Network.Existing != "" && t.Network.Subnet != t.Network.CIDR {
		config.Subnet = t.Network.Subnet.String()
	}
	oneImage := minorOf(t.autoscalerTag()) < poolImagesFrom
	for i, g := range t.nodeGroups() {
		node := nodeConfig{
			CloudInit: in.UserData[g.Pool.Name], Labels: g.expectedLabels(),
			ServerLabels: spec.Labels{}, Images: t.imagesOf(g.Pool, in.Images),
		}
		maps.Copy(node.ServerLabels, g.Pool.ServerLabels)
		node.ServerLabels[clusterLabel] = t.facts.ClusterID
		for _, taint := range t.TaintsOf(g.Pool) {
			node.Taints = append(node.Taints, nodeTaint(taint))
		}
		if i == 0 {
			config.Images = node.Images
		}
		switch {
		case node.Images == images{noImage, noImage}:
			return "", finding.AutoscalerConfig.Errorf("no image is recorded for the autoscaled pool %s", g.Pool.Name)
		case node.Images != config.Images && oneImage:
			return "", t.oneImageError()
		}
		config.Groups[g.Name] = node
	}
	data, err := json.Marshal(config)
	if err != nil {
		return "", fmt.Errorf("encode the autoscaler's configuration: %w", err)
	}
	encoded := base64.StdEncoding.EncodeToString(data)
	if len("HCLOUD_CLUSTER_CONFIG=")+len(encoded) >= maxVariable {
		return "", finding.AutoscalerConfig.Errorf("the configuration of %d node groups takes %d KiB, and Linux passes on at most %d; use fewer autoscaled pools, locations or fallbacks", len(config.Groups), len(encoded)>>10, maxVariable>>10)
	}
	return encoded, nil
}

// checkPoolImages finds from the file, before a server is made, what clusterConfig would refuse.
func (t target) checkPoolImages() finding.List {
	if minorOf(t.autoscalerTag()) >= poolImagesFrom {
		return nil
	}
	first := ""
	for path, pool := range t.PoolsByPath() {
		if !pool.Autoscaled() {
			continue
		}
		if first = cmp.Or(first, t.imageName(*pool)); t.imageName(*pool) != first {
			found := finding.In(t.oneImageError())
			found[0].Path = path
			return found
		}
	}
	return nil
}

func (t target) oneImageError() error {
	return finding.AutoscalerConfig.Errorf("cluster-autoscaler %s gives all pools one image; give the autoscaled pools the same os and image, or use k3s v1.%d or newer", t.autoscalerTag(), poolImagesFrom)
}

func (t target) imageName(pool spec.Pool) string { return cmp.Or(pool.Image, string(t.OSOf(pool))) }

func (t target) imagesOf(pool spec.Pool, recorded []*hkctlv1.Image) images {
	found := images{noImage, noImage}
	for _, image := range recorded {
		if image.GetName() != t.imageName(pool) {
			continue
		}
		if id := strconv.FormatInt(image.GetId(), 10); image.GetArch() == hkctlv1.Arch_ARCH_ARM64 {
			found.ARM64 = id
		} else {
			found.AMD64 = id
		}
	}
	return found
}

// MostNodeGroups is about how many fit into the autoscaler's environment, at 1,500 bytes of user data and settings each, in base64.
const MostNodeGroups = maxVariable * 3 / 4 / 1500
