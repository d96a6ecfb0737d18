package scenarios

import (
	"strings"
	"testing"
)

// The real kubelet refuses the label here, and Kubernetes itself runs and restarts the CCM's pod.
// Reported in kube-hetzner #1089, KubeOne #1588.
func TestRealKubeletRefusesABadLabelAndARevokedTokenNamesTheCCM(t *testing.T) {
	w := kubernetes(t)
	const worker = `  - {name: disks, type: cx23, location: fsn1, count: 1, node: {files: [{path: /etc/rancher/k3s/config.yaml.d/99-own.yaml, content: "%s"}]}}` + "\n"
	file := func(dropIn string) string { return clusterFile("bad", 1, 0) + strings.Replace(worker, "%s", dropIn, 1) }

	w.Write("cluster.yaml", file(`kubelet-arg+: [\"node-labels=node.longhorn.io/create-default-disk='config'\"]`))
	stopped := w.Hkctl("apply", "--yes", "-o", "json").Expect(1)
	stopped.Finding("apply-unfinished")
	if f := stopped.Finding("k3s-bad-label"); f.Node != "bad-disks-1" || !strings.Contains(strings.Join(f.Evidence, ""), "'config'") {
		t.Errorf("got %+v", f)
	}
	w.Apply(file("# Nothing."))

	w.Fault("revoke-token")
	awaitEvidence := func(texts ...string) {
		t.Helper()
		w.Eventually("token-rejected to show "+strings.Join(texts, " and "), func() bool {
			status := w.Status()
			f, _ := status.Find("token-rejected")
			evidence := strings.Join(f.Evidence, "\n")
			for _, text := range texts {
				if !strings.Contains(evidence, text) {
					return false
				}
			}
			return !status.Ready
		})
	}
	awaitEvidence("pod kube-system/hcloud-c", "runs with a token")
	w.kubectlOn("bad-cp-1", "-n", "kube-system", "delete", "pod", "--all", "--wait=false")
	awaitEvidence("pod kube-system/hcloud-c", "Cloud provider could not be initialized", "(unauthorized")
}
