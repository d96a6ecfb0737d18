//go:build linux

package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

const (
	secrets       = "/api/v1/namespaces/kube-system/secrets"
	nodeFinalizer = "wrangler.cattle.io/node"
	rolePrefix    = "node-role.kubernetes.io/"
)

func passwordName(node string) string { return node + ".node-password.k3s" }
func passwordPath(node string) string { return secrets + "/" + passwordName(node) }

// checkPassword binds a name to the first password that comes with it.
func (s *server) checkPassword(ctx context.Context, n supervisor.Node) error {
	hash := fmt.Appendf(nil, "%x", sha256.Sum256([]byte(n.Password)))
	secret, err := kube.Get[kube.Secret](ctx, s.api, passwordPath(n.Name))
	if kube.IsStatus(err, http.StatusNotFound) {
		return kube.Create(ctx, s.api, secrets, kube.Secret{Meta: kube.Meta{Name: passwordName(n.Name)}, Data: map[string][]byte{"hash": hash}})
	}
	if err == nil && !bytes.Equal(secret.Data["hash"], hash) {
		err = supervisor.Refusal{Status: http.StatusForbidden, Reason: signature.PasswordMismatch(n.Name)}
		proc.Log(signature.Error, "Sending HTTP/1.1 403 response: "+err.Error())
	}
	return err
}

// markNode gives this server's Node its roles, and names its etcd member.
func (s *server) markNode(ctx context.Context) error {
	meta := kube.Meta{Labels: map[string]string{rolePrefix + "control-plane": "true"}}
	if s.release.Kubernetes < "v1.34" {
		meta.Labels[rolePrefix+"master"] = "true"
	}
	if s.managed {
		meta.Labels[etcdRole] = "true"
		meta.Annotations = map[string]string{memberNameNote: s.memberName, memberAddressNote: s.node.IP}
	}
	return proc.Until(ctx, 250*time.Millisecond, proc.WaitingFor("control-plane node "+s.node.Name+" startup"), func() error {
		return kube.Patch(ctx, s.api, kube.NodePath(s.node.Name), kube.Node{Meta: meta})
	})
}

// runControllers does the cluster-wide work, while this server leads etcd.
func (s *server) runControllers(ctx context.Context) error {
	s.group.Go(func() error { return s.manageLearners(ctx) })
	s.group.Go(func() error { return s.deployPackaged(ctx) })
	s.api.Follow(ctx, 5*time.Second, func() {
		if status, err := s.etcd.Status(ctx); err == nil && status.Leads() {
			// A conflict means that a change, and so another round, is coming.
			proc.Warn("Failed to reconcile nodes", kube.Ignore(s.reconcileNodes(ctx), http.StatusConflict))
		}
	}, kube.Nodes, kube.Services)
	return nil
}

func (s *server) reconcileNodes(ctx context.Context) error {
	nodes, err := kube.List[kube.Node](ctx, s.api, kube.Nodes)
	if err != nil {
		return err
	}
	var errs []error
	for _, n := range nodes {
		errs = append(errs, s.reconcileNode(ctx, n))
	}
	return errors.Join(append(errs, s.reportVoters(ctx, nodes), s.serviceLB(ctx, nodes))...)
}

func (s *server) reconcileNode(ctx context.Context, n kube.Node) error {
	deleting, held := n.Meta.DeletionTimestamp != "", slices.Contains(n.Meta.Finalizers, nodeFinalizer)
	if done, err := s.reconcileMember(ctx, n); err != nil || !done || deleting != held {
		return err
	}
	if deleting {
		if err := s.api.Delete(ctx, passwordPath(n.Meta.Name)); err != nil {
			return err
		}
	}
	return kube.Patch(ctx, s.api, kube.NodePath(n.Meta.Name), kube.Node{Meta: n.Meta.SetFinalizer(nodeFinalizer, !deleting)})
}

// serviceLB publishes the nodes' addresses on LoadBalancer Services. kube-proxy
// then serves them, which is all that ServiceLB's pods would add.
func (s *server) serviceLB(ctx context.Context, nodes []kube.Node) error {
	if s.config.Disables("servicelb") {
		return nil
	}
	var addresses []kube.Ingress
	for _, n := range nodes {
		if ip := cmp.Or(n.Address("ExternalIP"), n.Address("InternalIP")); ip != "" && n.Ready() {
			addresses = append(addresses, kube.Ingress{IP: ip})
		}
	}
	services, err := kube.List[kube.Service](ctx, s.api, kube.Services)
	for _, service := range services {
		if service.WantsLoadBalancer() && !slices.Equal(service.Status.LoadBalancer.Ingress, addresses) {
			err = errors.Join(err, kube.Patch(ctx, s.api, service.Path()+"/status", kube.WithIngress(addresses)))
		}
	}
	return err
}
