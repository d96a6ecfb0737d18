package kubeclient

import (
	"context"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	rbacv1apply "k8s.io/client-go/applyconfigurations/rbac/v1"

	"github.com/hkctl/hkctl/controller/kube"
)

const (
	accountLabel = "hkctl/operator"
	// nodeViewer adds to "view", which covers namespaced objects only.
	nodeViewer = "hkctl-view-nodes"
	adminRole  = "cluster-admin"
	viewRole   = "view"
)

func bindingName(account, role string) string { return account + ":" + role }

func (c *cluster) IssueToken(ctx context.Context, account kube.Account, lifetime time.Duration) (string, error) {
	options := metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
	accounts, rbac := c.typed.CoreV1().ServiceAccounts(kube.SystemNamespace), c.typed.RbacV1()
	// First made and last deleted, so that no binding exists without an account to list.
	wanted := corev1apply.ServiceAccount(account.Name, kube.SystemNamespace).WithLabels(map[string]string{accountLabel: "true"})
	if _, err := accounts.Apply(ctx, wanted, options); err != nil {
		return "", failed("write ServiceAccount", account.Name, err)
	}
	roles := []string{adminRole}
	if !account.Admin {
		roles = []string{viewRole, nodeViewer}
		rule := rbacv1apply.PolicyRule().WithAPIGroups("").WithResources("nodes").WithVerbs("get", "list", "watch")
		if _, err := rbac.ClusterRoles().Apply(ctx, rbacv1apply.ClusterRole(nodeViewer).WithRules(rule), options); err != nil {
			return "", failed("write ClusterRole", nodeViewer, err)
		}
	}
	for _, role := range roles {
		binding := rbacv1apply.ClusterRoleBinding(bindingName(account.Name, role)).
			WithRoleRef(rbacv1apply.RoleRef().WithAPIGroup("rbac.authorization.k8s.io").WithKind("ClusterRole").WithName(role)).
			WithSubjects(rbacv1apply.Subject().WithKind("ServiceAccount").WithNamespace(kube.SystemNamespace).WithName(account.Name))
		if _, err := rbac.ClusterRoleBindings().Apply(ctx, binding, options); err != nil {
			return "", failed("write ClusterRoleBinding", *binding.Name, err)
		}
	}
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(lifetime / time.Second))}}
	issued, err := accounts.CreateToken(ctx, account.Name, request, metav1.CreateOptions{})
	if err != nil {
		return "", failed("get a token of ServiceAccount", account.Name, err)
	}
	return issued.Status.Token, nil
}

func (c *cluster) ListAccounts(ctx context.Context) ([]string, error) {
	list, err := c.typed.CoreV1().ServiceAccounts(kube.SystemNamespace).List(ctx, metav1.ListOptions{LabelSelector: accountLabel})
	if err != nil {
		return nil, failed("list the ServiceAccounts in", kube.SystemNamespace, err)
	}
	var names []string
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, nil
}

// DeleteAccount removes the bindings first. That takes effect at once, while the API server caches a token's check for seconds.
func (c *cluster) DeleteAccount(ctx context.Context, name string) error {
	for _, role := range []string{adminRole, viewRole, nodeViewer} {
		binding := bindingName(name, role)
		if err := ignoreNotFound(c.typed.RbacV1().ClusterRoleBindings().Delete(ctx, binding, metav1.DeleteOptions{})); err != nil {
			return failed("delete ClusterRoleBinding", binding, err)
		}
	}
	return failed("delete ServiceAccount", name, ignoreNotFound(c.typed.CoreV1().ServiceAccounts(kube.SystemNamespace).Delete(ctx, name, metav1.DeleteOptions{})))
}
