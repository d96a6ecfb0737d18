package scenarios

import (
	"slices"
	"testing"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/watch"
)

// What `hkctl exec` runs passes for the agent's work, and a kubectl named hk-controller for the controller's.
func TestLabSeesLossesOnSystemdMachines(t *testing.T) {
	Long(t)
	w := Start(t, lab.Options{Machines: lab.Systemd})
	w.NeedsStandIn("only the stand-in keeps an audit log")
	const node = "prod-cp-1"
	w.Apply("version: 1\nname: prod\ncontrol_planes: [{name: cp, type: cx23, location: fsn1, volumes: [{name: data, size: 10G, mount: /var/data}]}]\n" +
		"addons: {traefik: {enabled: false}, metrics-server: {enabled: false}, hcloud-csi: {enabled: false}}\n")
	byHand := func(script string) {
		t.Helper()
		if _, err := w.Output(t.Context(), node, "sh", "-ec", "export KUBECONFIG=/etc/rancher/k3s/k3s.yaml\n"+script); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(want ...watch.Kind) {
		t.Helper()
		losses := w.TakeLosses()
		if !slices.EqualFunc(losses, want, func(l watch.Loss, kind watch.Kind) bool { return l.Kind == kind && l.ID != "" }) {
			t.Errorf("the lab saw the losses %v, want %v", losses, want)
		}
	}
	byHand(`mkdir /srv/site; touch /srv/site/index.html /etc/by-hand /etc/brief; mkdir /var/data/db; touch /var/data/db/table
ln -s "$(ls /opt/lab/kubernetes/*/kubectl | tail -n 1)" /run/hk-controller
kubectl create namespace mine; kubectl create namespace shop
kubectl create -f - <<END
{apiVersion: v1, kind: Node, metadata: {name: other}}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: local}
spec:
  {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, local: {path: /srv/local}, nodeAffinity: {required: {nodeSelectorTerms:
    [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [other]}]}]}}}
END
/run/hk-controller delete node other`)
	expect(watch.BoundVolume)
	byHand("rm /etc/brief; kubectl delete namespace mine --wait=false")
	expect()
	byHand("/run/hk-controller delete namespace shop --wait=false")
	expect(watch.Object)

	w.Hkctl("exec", node, "--", "rm", "/etc/by-hand", "/etc/issue").Expect(0)
	expect(watch.File, watch.File)
	server, _ := w.API.Server(node)
	w.Hkctl("exec", node, "--", "sh", "-ec", "mount "+server.Volumes[0].Device+" /srv/site; umount /var/data").Expect(0)
	expect(watch.MountOver, watch.Unmount)
}
