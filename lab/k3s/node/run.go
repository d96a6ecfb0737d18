//go:build linux

package node

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

// ccmPatience is how long k3s waits for the CCM before it shuts down.
const ccmPatience = 15 * time.Minute

// kubeletConfig never collects images, which could not be pulled again, and
// leaves room on a disk that all the lab's machines share.
const kubeletConfig = `apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: cgroupfs
failSwapOn: false
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 100Mi}
containerRuntimeEndpoint: unix://%s
clusterDNS: [%q]
clusterDomain: %q
tlsCertFile: %[4]s/serving-kubelet.crt
tlsPrivateKeyFile: %[4]s/serving-kubelet.key
authentication: {x509: {clientCAFile: %[4]s/client-ca.crt}}
`

// Run starts the kubelet against the API at apiURL, and returns once the Node
// exists and its networking has started. The programs run on in the group.
func (n *Node) Run(ctx context.Context, grant supervisor.Grant, apiURL string) error {
	under, err := n.podInterface(grant)
	if err != nil {
		return err
	}
	if err := n.writeFiles(grant, apiURL); err != nil {
		return err
	}
	select {
	case <-n.runtimeReady:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	n.group.Start(n.release.Program("kubelet"), n.kubeletArgs(grant))
	if !grant.DisableKubeProxy {
		n.startKubeProxy(grant)
	}
	// As the kubelet, so that admission limits the labels as it does in k3s.
	api := kube.NewClient(apiURL, grant.Kubelet.TLS(grant.ServerCA))
	if err := proc.Until(ctx, 250*time.Millisecond, proc.WaitingFor("Node "+n.Name), func() error {
		return kube.Patch(ctx, api, kube.NodePath(n.Name), n.patch(grant, under))
	}); err != nil {
		return err
	}
	proc.Infof("Annotations and labels have been set successfully on node: %s", n.Name)
	n.group.Go(func() error {
		return n.runNetwork(ctx, grant, kube.NewClient(apiURL, grant.Controller.TLS(grant.ServerCA)), under)
	})
	if grant.DisableNetworkPolicy {
		return nil
	}
	if err := n.awaitCloudController(ctx, api); err != nil {
		return err
	}
	if _, err := n.ownInterface(); err != nil {
		return proc.Shutdown{Cause: fmt.Errorf("failed to start networking: %w", err)}
	}
	return nil
}

func (n *Node) writeFiles(grant supervisor.Grant, apiURL string) error {
	write := func(name string, data []byte) error { return pki.WriteFile(filepath.Join(n.dir, name), data) }
	return errors.Join(
		write("server-ca.crt", grant.ServerCA),
		write("client-ca.crt", grant.ClientCA),
		grant.Kubelet.Write(filepath.Join(n.dir, "client-kubelet")),
		grant.Serving.Write(filepath.Join(n.dir, "serving-kubelet")),
		write("kubelet.kubeconfig", grant.Kubelet.Kubeconfig(apiURL, grant.ServerCA)),
		write("kubeproxy.kubeconfig", grant.KubeProxy.Kubeconfig(apiURL, grant.ServerCA)),
		write("etc/kubelet.conf.d/00-k3s-defaults.conf",
			fmt.Appendf(nil, kubeletConfig, Socket, grant.ClusterDNS, grant.ClusterDomain, n.dir)),
	)
}

func (n *Node) kubeletArgs(grant supervisor.Grant) []string {
	flags := proc.Flags{
		"config-dir":        filepath.Join(n.dir, "etc/kubelet.conf.d"),
		"hostname-override": n.Name,
		"kubeconfig":        filepath.Join(n.dir, "kubelet.kubeconfig"),
		"node-ip":           n.IP,
		"node-labels":       strings.Join(n.config.List("node-label"), ","),
		"version":           n.release.VersionFlag(),
	}
	if taints := n.config.List("node-taint"); len(taints) > 0 {
		flags["register-with-taints"] = strings.Join(taints, ",")
	}
	extra := n.config.List("kubelet-arg")
	if !grant.DisableCCM {
		// The outcome of k3s's own cloud controller, which gets there before any other.
		flags["provider-id"] = "k3s://" + n.Name
		extra = slices.DeleteFunc(extra, func(arg string) bool { return strings.Contains(arg, "cloud-provider=") })
	}
	return flags.Args(extra)
}

func (n *Node) startKubeProxy(grant supervisor.Grant) {
	n.group.Start(n.release.Program("kube-proxy"), proc.Flags{
		"cluster-cidr":         grant.ClusterCIDR,
		"healthz-bind-address": "127.0.0.1",
		"hostname-override":    n.Name,
		"kubeconfig":           filepath.Join(n.dir, "kubeproxy.kubeconfig"),
		"proxy-mode":           "iptables",
		// The table's size belongs to the kernel that all machines share.
		"conntrack-max-per-core":            "0",
		"conntrack-tcp-timeout-close-wait":  "0s",
		"conntrack-tcp-timeout-established": "0s",
	}.Args(n.config.List("kube-proxy-arg")))
}

// patch adds or overwrites the configured labels at every start, and removes none.
func (n *Node) patch(grant supervisor.Grant, under underlay) kube.Node {
	annotations := map[string]string{"k3s.io/hostname": n.Name, "k3s.io/internal-ip": n.IP, overlayAddress: under.address}
	if external := n.config.Split("node-external-ip"); len(external) > 0 {
		annotations["k3s.io/external-ip"] = strings.Join(external, ",")
		if grant.FlannelExternalIP {
			annotations[overlayAddress] = external[0]
		}
	}
	return kube.Node{Meta: kube.Meta{Labels: n.config.Labels(), Annotations: annotations}}
}

// awaitCloudController is the wait of k3s's network policy controller.
func (n *Node) awaitCloudController(ctx context.Context, api *kube.Client) error {
	ctx, cancel := context.WithTimeoutCause(ctx, ccmPatience, proc.Shutdown{Cause: errors.New(signature.GaveUpOnCCM)})
	defer cancel()
	began := time.Now().Truncate(time.Second)
	for said := false; ; {
		self, _ := kube.Get[kube.Node](ctx, api, kube.NodePath(n.Name)) // A Node that cannot be read is not Ready.
		// A kubelet that reported just before this wait began reports again only after minutes.
		reported, _ := time.Parse(time.RFC3339, self.Condition("Ready").LastHeartbeatTime) // It is zero for no report.
		fresh := self.Ready() && !reported.Before(began)
		if fresh && !self.HasTaint(kube.Uninitialized) {
			return nil
		}
		if fresh && !said {
			proc.Log(signature.Info, signature.WaitingForCCM)
			said = true
		}
		if !broadcast.Sleep(ctx, 500*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}
