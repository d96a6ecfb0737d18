package ccm

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/pki"
)

const serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount/"

// Main runs the CCM in a pod until ctx ends, and returns its exit status. Of
// the real one's arguments it heeds only --cluster-cidr.
func Main(ctx context.Context, args []string) int {
	var clusterCIDR *net.IPNet
	ca, err := os.ReadFile(serviceAccount + "ca.crt")
	for _, arg := range args {
		if value, ok := strings.CutPrefix(arg, "--cluster-cidr="); ok && err == nil {
			_, clusterCIDR, err = net.ParseCIDR(value)
		}
	}
	if length := len(os.Getenv("HCLOUD_TOKEN")); length != 0 && length != 64 {
		log('W', fmt.Sprintf("unrecognized token format, expected 64 characters, got %d, proceeding anyway", length))
	}
	var cloud *Cloud
	if err == nil {
		cloud, err = Connect(ctx, os.Getenv, nil)
	}
	if err != nil {
		log('F', StartFailure(err))
		return 255
	}
	log('I', "Hetzner Cloud k8s cloud controller lab started")

	address := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	api := kube.NewClient("https://"+address, pki.Pair{}.TLS(ca))
	api.Token = func() string {
		token, _ := os.ReadFile(serviceAccount + "token") // The kubelet renews it. Without one, the API says so.
		return string(token)
	}
	var loops sync.WaitGroup
	loop := func(step func(*controller) error, collections ...string) {
		c := &controller{cloud: cloud, api: api, attempts: map[string]attempt{}}
		loops.Go(func() {
			api.Follow(ctx, 5*time.Second, func() {
				if err := step(c); err != nil && ctx.Err() == nil {
					log('E', err.Error())
				}
			}, collections...)
		})
	}
	loop(func(c *controller) error { return c.syncNodes(ctx, clusterCIDR) }, kube.Nodes)
	if cloud.BalancersEnabled() {
		loop(func(c *controller) error { return c.syncServices(ctx) }, kube.Nodes, kube.Services)
	}
	loops.Wait()
	return 0
}

// log prints in klog's format, whose first letter is the severity.
func log(severity rune, message string) {
	for line := range strings.SplitSeq(message, "\n") {
		fmt.Fprintf(os.Stderr, "%c%s       1 main.go:1] %s\n", severity, time.Now().Format("0102 15:04:05.000000"), line)
	}
}
