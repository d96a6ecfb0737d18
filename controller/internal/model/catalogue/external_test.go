package catalogue

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func TestCCMNeitherDeletesNorAsksAboutAnExternalNode(t *testing.T) {
	inCCMWorld(t, func(w *ccmWorld) {
		silent := corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}}
		for name, id := range map[string]string{"external": "hkctl://external", "robot": "hrobot://321", "with-no-id": ""} {
			w.must(w.kube.Tracker().Add(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: id}, Status: silent}))
		}
		w.startCCM(5)
		time.Sleep(5 * time.Minute)
		w.expectRate(time.Hour, 0)
		nodes, err := w.kube.CoreV1().Nodes().List(w.Context(), metav1.ListOptions{})
		w.must(err)
		if len(nodes.Items) != 2 || nodes.Items[0].Name != "external" || nodes.Items[1].Name != "robot" {
			t.Errorf("left: %v", nodes.Items)
		}
	})
}

func TestValuesForAnExternalPool(t *testing.T) {
	for _, test := range []struct {
		addon spec.AddonName
		cni   spec.CNI
		want  []string
	}{
		{spec.AddonCCM, spec.Flannel, []string{ExternalLabel}},
		{spec.AddonAutoscaler, spec.Flannel, []string{ExternalLabel}},
		{spec.AddonCSI, spec.Flannel, []string{ExternalLabel, `"enableProvidedByTopology":true`}},
		{spec.AddonCilium, spec.Cilium, []string{`"MTU":1400`}},
		{spec.AddonCalico, spec.Calico, []string{`"mtu":1350`}},
	} {
		c := cluster(func(c *spec.Cluster) {
			c.Network.CNI = test.cni
			c.Workers = append(c.Workers, spec.Pool{Name: "burst", Type: "cx23", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 2}})
		})
		before := encoded(t, releaseOf(t, c, Facts{}, test.addon).Values)
		c.Workers, c.Network.VSwitch = append(c.Workers, spec.Pool{Name: "metal", External: true}), &spec.VSwitch{ID: 1, VLAN: 4000}
		after := encoded(t, releaseOf(t, c, Facts{}, test.addon).Values)
		for _, want := range test.want {
			if strings.Contains(before, want) || !strings.Contains(after, want) {
				t.Errorf("%s: want %s only with the pool:\n%s\n%s", test.addon, want, before, after)
			}
		}
	}
}
