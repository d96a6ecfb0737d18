package k3smodel

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	heartbeat = time.Second
	// ccmPatience is how long k3s waits for the uninitialized taint to go.
	ccmPatience = 15 * time.Minute
	// lowMemory is the kubelet's threshold of memory pressure.
	lowMemory = 100 << 20
)

// kubelet is a run's Node, with what the servers decide for it.
type kubelet struct {
	*kubemodel.Kubelet
	// awaitsCCM is set while k3s's network policy controller is on.
	awaitsCCM bool
	// policySince is when that controller began to wait.
	policySince time.Time
}

func (r *run) nodePassword() []byte {
	if r.readText(layout.K3sNodePassword) == "" {
		r.writeText(layout.K3sNodePassword, randomHex(32))
	}
	return []byte(r.readText(layout.K3sNodePassword))
}

func (r *run) kubeletArg(name string) (value string) {
	for _, arg := range r.config.List("kubelet-arg") {
		if v, ok := strings.CutPrefix(strings.TrimLeft(arg, "-"), name+"="); ok {
			value = v
		}
	}
	return value
}

// newKubelet fails as the real one does, before it has touched its Node.
func (r *run) newKubelet(s *server) (*kubelet, error) {
	r.hasKubelet = true
	if err := r.checkKubeletArgs(); err != nil {
		return nil, err
	}
	k := &kubemodel.Kubelet{
		Name: r.name, Version: r.version, BootID: r.machine.Host.Host().OS.BootID(), ProviderID: r.kubeletArg("provider-id"),
		Flannel: s.config.String("flannel-backend") != "none", Machine: r.machine,
		Labels: map[string]string{"kubernetes.io/hostname": r.name, "kubernetes.io/os": "linux", "kubernetes.io/arch": string(r.machine.Arch)},
	}
	maps.Copy(k.Labels, r.config.Labels())
	if r.config.IsSet("node-ip") {
		k.IP = r.address.String()
	}
	if r.config.Role == config.Server {
		k.Labels[kubemodel.ControlPlaneLabel], k.Labels["node-role.kubernetes.io/etcd"] = "true", "true"
	}
	for _, text := range r.config.Split("node-taint") {
		pair, effect, _ := strings.Cut(text, ":")
		key, value, _ := strings.Cut(pair, "=")
		k.Taints = append(k.Taints, kube.Taint{Key: key, Value: value, Effect: effect})
	}
	switch {
	case !s.config.Bool("disable-cloud-controller"):
		k.ProviderID = "k3s://" + r.name // k3s's own cloud controller gets there first.
	case r.kubeletArg("cloud-provider") == "external":
		k.Taints = append(k.Taints, kube.Taint{Key: kube.TaintUninitialized, Value: "true", Effect: "NoSchedule"})
	}
	return &kubelet{Kubelet: k, awaitsCCM: !s.config.Bool("disable-network-policy")}, nil
}

func (r *run) pressure() kubemodel.Pressure {
	os := r.machine.Host.Host().OS
	_, freeDisk, _ := os.Disk(layout.K3sDataDir)
	_, freeMemory, _ := os.Memory()
	return kubemodel.Pressure{Disk: freeDisk == 0, Memory: freeMemory < lowMemory}
}

// runKubelet reports to whichever cluster connect returns, which may be none for a time.
func (r *run) runKubelet(ctx context.Context, k *kubelet, connect func() (*cluster, error)) error {
	defer r.joined.Store(nil)
	started, networking := time.Now(), false
	for {
		c, err := connect()
		if err != nil {
			return err
		}
		if c != nil {
			r.joined.Store(c)
			node, exists := c.kube.Heartbeat(k.Kubelet, r.pressure())
			if !exists { // A kubelet registers only once.
				r.repeat(signature.Error, fmt.Sprintf("Error updating node status: nodes %q not found", r.name))
			} else if !networking {
				networking = r.startNetworking(k, node)
			}
		}
		wait := heartbeat
		if !networking {
			wait = retry
		}
		if !networking && time.Since(started) > ccmPatience {
			return shutdown{errors.New(signature.GaveUpOnCCM + ": context deadline exceeded")}
		}
		if !broadcast.Sleep(ctx, wait) {
			return nil
		}
	}
}

func (r *run) startNetworking(k *kubelet, node kube.Node) bool {
	tainted := slices.ContainsFunc(node.Taints, func(t kube.Taint) bool { return t.Key == kube.TaintUninitialized })
	if k.awaitsCCM && (tainted || !node.Ready) {
		if tainted {
			r.repeat(signature.Info, signature.WaitingForCCM)
		}
		return false
	}
	// The controller wants a report that is newer than its own start, and says so only in a debug line.
	if k.awaitsCCM && r.latePolicy.Load() && k.policySince.IsZero() {
		k.policySince = node.ReportedAt.Add(time.Second)
	}
	if node.ReportedAt.Before(k.policySince) {
		return false
	}
	if r.config.Role == config.Agent {
		r.log(signature.Info, signature.AgentUp)
		r.ready()
	}
	return true
}
