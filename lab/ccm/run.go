package ccm

import (
	"context"
	"net"
	"sync"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/cloud-provider/controllers/node"
	"k8s.io/cloud-provider/controllers/nodelifecycle"
	"k8s.io/cloud-provider/controllers/route"
	"k8s.io/cloud-provider/controllers/service"
	"k8s.io/component-base/metrics/prometheus/controllers"
	"k8s.io/controller-manager/pkg/features"
	"k8s.io/klog/v2"
)

const clusterName = "kubernetes"

func init() {
	// The real chart turns this gate on. Gates belong to the whole program, which may run many CCMs.
	utilruntime.Must(features.SetupCurrentKubernetesSpecificFeatureGates(feature.DefaultMutableFeatureGate))
	utilruntime.Must(feature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{string(features.CloudControllerManagerWatchBasedRoutesReconciliation): true}))
}

// Embed readies the program to run CCMs beside other work, and in virtual time.
// Call it from an init function: it changes Kubernetes' globals.
func Embed() {
	klog.SetLogger(klog.Logger{})
	// One of the handlers sleeps until a moment after the last error, by whichever clock saw that.
	utilruntime.ErrorHandlers = nil
}

// Run is Kubernetes' own cloud controllers, until the context that Connect was given ends.
func (c *Cloud) Run(client kubernetes.Interface) error {
	ctx, stop := context.WithCancel(c.life)
	factory := informers.NewSharedInformerFactory(client, wait.Jitter(c.flags.minResync, 1))
	var running sync.WaitGroup
	defer factory.Shutdown()
	defer running.Wait()
	defer stop()
	nodes, metrics := factory.Core().V1().Nodes(), controllers.NewControllerManagerMetrics("cloud-controller-manager")
	c.nodes = nodes.Lister()

	initialiser, err := node.NewCloudNodeController(nodes, client, c, c.flags.statusPeriod, c.flags.nodeWorkers, c.flags.nodeWorkers)
	if err != nil {
		return err
	}
	running.Go(func() { initialiser.RunWithContext(ctx, metrics) })

	monitor, err := nodelifecycle.NewCloudNodeLifecycleController(nodes, client, c, c.flags.monitorPeriod, 1)
	if err != nil {
		return err
	}
	running.Go(func() { monitor.Run(ctx, metrics) })

	if _, enabled := c.LoadBalancer(); enabled {
		balancer, err := service.New(c, client, factory.Core().V1().Services(), nodes, clusterName, feature.DefaultFeatureGate)
		if err != nil {
			return err
		}
		running.Go(func() { balancer.Run(ctx, 1, metrics) })
	}
	if routes, enabled := c.Routes(); enabled && c.flags.clusterCIDR.IP != nil {
		router, err := route.New(routes, client, nodes, clusterName, []*net.IPNet{&c.flags.clusterCIDR})
		if err != nil {
			return err
		}
		running.Go(func() { router.Run(ctx, 0, metrics) }) // With the gate on, it has no period of its own.
	}
	factory.Start(ctx.Done())
	<-ctx.Done()
	return nil
}
