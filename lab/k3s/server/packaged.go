//go:build linux

package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/proc"
)

// manifest is one object that k3s brings along, unless its component is disabled.
type manifest struct{ component, path, yaml string }

// idleDeployment holds the name and the scheduling of a packaged component,
// whose image the lab lacks.
func idleDeployment(component, name, app string) manifest {
	return manifest{component, "/apis/apps/v1/namespaces/kube-system/deployments/" + name, fmt.Sprintf(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s, labels: {k8s-app: %[2]s}}
spec:
  selector: {matchLabels: {k8s-app: %[2]s}}
  strategy: {rollingUpdate: {maxUnavailable: 1}}
  template:
    metadata: {labels: {k8s-app: %[2]s}}
    spec:
      priorityClassName: system-cluster-critical
      tolerations:
      - {key: CriticalAddonsOnly, operator: Exists}
      - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
      containers:
      - {name: %[1]s, image: "localhost/pause:lab"}
`, name, app)}
}

func packaged() []manifest {
	const rbac = "/apis/rbac.authorization.k8s.io/v1/"
	return []manifest{
		{"", rbac + "clusterroles/system:k3s-controller", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:k3s-controller"}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
`},
		{"", rbac + "clusterrolebindings/system:k3s-controller", `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "system:k3s-controller"}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:k3s-controller"}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: User, name: "system:k3s-controller"}
`},
		idleDeployment("coredns", "coredns", "kube-dns"),
		idleDeployment("metrics-server", "metrics-server", "metrics-server"),
		idleDeployment("traefik", "traefik", "traefik"),
		idleDeployment("local-storage", "local-path-provisioner", "local-path-provisioner"),
		{"local-storage", "/apis/storage.k8s.io/v1/storageclasses/local-path", `
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local-path
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
`},
	}
}

// deployPackaged applies the manifests at each start. It deletes a disabled one
// only if it made it, since a chart may have taken the name.
func (s *server) deployPackaged(ctx context.Context) error {
	return proc.Until(ctx, 2*time.Second, proc.WaitingFor("packaged manifests"), func() error {
		var errs []error
		for _, m := range packaged() {
			if !s.config.Disables(m.component) {
				_, err := s.api.Raw(ctx, http.MethodPatch, m.path+"?force=true&fieldManager="+deployer, "application/apply-patch+yaml", []byte(m.yaml))
				errs = append(errs, err)
			} else if object, err := s.api.Raw(ctx, http.MethodGet, m.path, "", nil); err == nil && bytes.Contains(object, []byte(deployer)) {
				errs = append(errs, s.api.Delete(ctx, m.path))
			}
		}
		return errors.Join(errs...)
	})
}

// deployer is the field manager of packaged objects.
const deployer = "k3s-deploy-controller"
