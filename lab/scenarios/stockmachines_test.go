package scenarios

import (
	"testing"

	"github.com/hkctl/hkctl/lab"
)

const stockBehindNAT = `version: 1
name: stock
os: debian-12
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 1}
workers:
  - name: hidden
    type: cx23
    location: fsn1
    count: 1
    public_ipv4: false
    public_ipv6: false
    volumes: [{name: data, size: 10G, mount: /var/data}]
network:
  nat: {type: cx23}
node:
  swap: 64M
  sysctls: {net.core.somaxconn: 1234}
`

func TestStockMachinesBecomeNodesEvenBehindNAT(t *testing.T) {
	w := Start(t, lab.Options{Machines: lab.Systemd, NoSnapshots: true})
	w.Apply(stockBehindNAT)
	const worker = "stock-hidden-1"
	on := func(script string) Result {
		return w.Spawn(nil, "hk-lab", "exec", worker, "--", "sh", "-ec", script).Wait()
	}
	const asConfigured = `test ! -e /sys/class/net/eth0; ip route show default | grep 'via 10.0.0.1'; findmnt /var/data
		grep swapfile /proc/swaps; grep -x 1234 /proc/sys/net/core/somaxconn; systemctl is-active k3s-agent`
	on(asConfigured).Expect(0)

	// User data runs only once, so after a reboot all this is the agent's work, the NAT server's included.
	on("systemctl stop hk-agent; rm /usr/local/bin/k3s").Expect(0)
	w.Fault("reset", "stock-nat-1")
	w.Fault("reset", worker)
	w.Eventually("the worker to be set up again, with k3s fetched through the NAT server", func() bool { return on(asConfigured).Exit == 0 })
	w.AwaitReady()

	w.Hkctl("destroy", "--yes", "--volumes").Expect(0)
	if left := w.API.Resources(); len(left) > 0 {
		t.Errorf("destroy left %v", left)
	}
}

func TestPrivateControlPlaneIsReachedThroughItsLoadBalancer(t *testing.T) {
	Long(t)
	w := Start(t, lab.Options{Machines: lab.Systemd, NoSnapshots: true})
	w.Apply(`version: 1
name: closed
os: debian-12
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 1, public_ipv4: false, public_ipv6: false}
workers:
  - {name: edge, type: cx23, location: fsn1, count: 1, floating_ip: true}
network:
  nat: {type: cx23}
api:
  load_balancer: {enabled: true}
node:
  zram: 64M
addons:
  longhorn: {enabled: true}
`)
	w.Write("kubeconfig", w.Hkctl("kubeconfig").Expect(0).Stdout)
	w.Spawn(nil, "kubectl", "--kubeconfig=kubeconfig", "--cache-dir=kubecache", "get", "nodes").Wait().Expect(0, "closed-cp-1", "closed-edge-1")
	edge, _ := w.API.Server("closed-edge-1")
	if len(edge.FloatingIPs) != 1 {
		t.Fatalf("the worker has the floating IPs %v", edge.FloatingIPs)
	}
	w.Spawn(nil, "hk-lab", "exec", edge.Name, "--", "sh", "-ec", "ip address show eth0; cat /proc/swaps; systemctl is-active iscsid").
		Wait().Expect(0, edge.FloatingIPs[0].String()+"/32", "/dev/zram0")
}
