package scenarios

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab"
)

// onLoopback starts a webhook where a user would, and returns its port.
func onLoopback(t *testing.T) (*Receiver, uint16) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return Receive(t, listener), listener.Addr().(*net.TCPAddr).AddrPort().Port()
}

func TestExposedPortIsReachedFromSimMachines(t *testing.T) {
	t.Parallel()
	monitor, port := onLoopback(t)
	w := Start(t, lab.Options{Machines: lab.Sim, Expose: []uint16{port, port}})
	w.Apply(clusterFile("prod", 1, 1) + fmt.Sprintf("heartbeat: {url: 'http://services.lab.test:%d/beat'}\n", port))
	w.Eventually("a heartbeat", func() bool { return len(monitor.Calls()) > 0 })
}

func TestAlertsAndTheMetricsServiceOnSystemdMachines(t *testing.T) {
	Long(t)
	hook, port := onLoopback(t)
	w := Start(t, lab.Options{Machines: lab.Systemd, Expose: []uint16{port}}).With(fmt.Sprintf("ALERT_URL=http://services.lab.test:%d/hook", port))
	w.Apply(clusterFile("prod", 1, 1) + "notify: [{webhook: {env: ALERT_URL}}]\ncontroller: {metrics: {}}\n")
	w.Write("kubeconfig", w.Hkctl("kubeconfig").Expect(0).Stdout)
	address := w.API.Servers()[0].Private[0].IP.String()
	for _, kind := range []string{"endpoints", "endpointslice"} {
		w.Spawn(nil, "kubectl", "--kubeconfig", "kubeconfig", "-n", "kube-system", "get", kind, "hkctl-metrics").Wait().Expect(0, address, "7445")
	}
	w.Fault("power-off", "prod-general-1")
	w.Eventually("the alert", func() bool {
		return slices.ContainsFunc(hook.Notices(), func(n Notice) bool { return n.Kind == "raised" && strings.Contains(n.Message, "prod-general-1") })
	})
}
