package scenarios

import (
	"strings"
	"testing"
)

func TestCredentialsAndK3sTokensOnRealKubernetes(t *testing.T) {
	w := kubernetes(t)
	w.Apply(clusterFile("keys", 1, 1))
	for _, role := range []string{"admin", "viewer"} {
		credential := w.Hkctl("access", "grant", "as-"+role, "--role", role, "--yes").Expect(0).Stdout
		w.Write(role, w.With("HKCTL_HOME="+t.TempDir(), "HKCTL_CREDENTIAL="+credential).Hkctl("kubeconfig").Expect(0).Stdout)
	}
	kubectl := func(role, command string) Result {
		t.Helper()
		return w.Spawn(nil, "kubectl", append([]string{"--kubeconfig", role}, strings.Fields(command)...)...).Wait()
	}
	kubectl("admin", "create configmap kept").Expect(0)
	kubectl("viewer", "get nodes").Expect(0, "keys-general-1")
	kubectl("viewer", "get configmap kept").Expect(0)
	kubectl("viewer", "delete configmap kept").Expect(1, "Forbidden")
	kubectl("viewer", "-n kube-system get secrets").Expect(1, "Forbidden")
	w.Hkctl("access", "revoke", "as-admin", "--yes").Expect(0)
	kubectl("admin", "get configmap kept").Expect(1)

	tokens := func() []string {
		const dir = "/var/lib/rancher/k3s/server/"
		return strings.Fields(w.Hkctl("exec", "keys-cp-1", "--", "cat", dir+"token", dir+"agent-token").Expect(0).Stdout)
	}
	old := tokens()
	w.Hkctl("rotate", "k3s-tokens", "--yes").Expect(0)
	if now := tokens(); len(now) != 2 || now[0] == old[0] || now[1] == old[1] {
		t.Errorf("the tokens were %v, and are %v", old, now)
	}
	// It is the second start with a new agent-token that k3s refuses.
	w.Hkctl("node", "restart", "keys-cp-1", "--yes").Expect(0)
	w.AwaitReady()
	kubectl("viewer", "get configmap kept").Expect(0)
	kubectl("admin", "get configmap kept").Expect(1, "logged in")
}
