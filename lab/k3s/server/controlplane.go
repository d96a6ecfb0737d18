//go:build linux

package server

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/proc"
)

// The lab's watch for losses reads the audit log. k3s itself keeps none.
const (
	auditPolicy = "/usr/lib/hk-lab/audit-policy.yaml"
	auditLog    = "/var/log/hk-lab-audit.log"
)

// startControlPlane returns when the API server is ready.
func (s *server) startControlPlane(ctx context.Context) error {
	c := s.config
	s.group.Start(s.release.Program("kube-apiserver"), s.apiServerFlags().Args(c.List("kube-apiserver-arg")))
	if err := proc.Until(ctx, 250*time.Millisecond, proc.WaitingFor("API server to become available"), func() error {
		_, err := s.api.Raw(ctx, http.MethodGet, "/readyz", "", nil)
		return err
	}); err != nil {
		return err
	}
	proc.Infof("Kube API server is now running")
	if !c.Bool("disable-controller-manager") {
		s.startElected(ctx, "kube-controller-manager", proc.Flags{
			"kubeconfig":          s.path("cred/controller.kubeconfig"),
			"allocate-node-cidrs": "true", "cluster-cidr": c.Split("cluster-cidr")[0],
			"service-cluster-ip-range":         c.Split("service-cidr")[0],
			"controllers":                      "*,tokencleaner",
			"root-ca-file":                     s.path(serverCA.cert()),
			"service-account-private-key-file": s.path(serviceKey),
			"use-service-account-credentials":  "true",
			// Each of forty controllers makes its account and token at the start.
			"kube-api-qps": "200", "kube-api-burst": "400",
		}, slices.Concat(c.List("kube-controller-manager-arg"), c.List("kube-controller-arg")))
	}
	if !c.Bool("disable-scheduler") {
		s.startElected(ctx, "kube-scheduler", proc.Flags{"kubeconfig": s.path("cred/scheduler.kubeconfig")}, c.List("kube-scheduler-arg"))
	}
	return nil
}

func (s *server) apiServerFlags() proc.Flags {
	c := s.config
	issuer := "https://kubernetes.default.svc." + c.String("cluster-domain")
	flags := proc.Flags{
		"version":      s.release.VersionFlag(),
		"bind-address": apiHost, "secure-port": c.String("https-listen-port"), "permit-port-sharing": "true",
		"advertise-address": s.advertiseAddress(),
		"tls-cert-file":     s.path(servingCert + ".crt"), "tls-private-key-file": s.path(servingCert + ".key"),
		"client-ca-file": s.path(clientCA.cert()), "anonymous-auth": "false",
		"authorization-mode": "Node,RBAC", "enable-admission-plugins": "NodeRestriction",
		"allow-privileged": "true", "profiling": "false",
		"etcd-servers": etcdClientURL, "etcd-cafile": s.path(etcdServerCA.cert()),
		"etcd-certfile": s.path(etcdClientCert + ".crt"), "etcd-keyfile": s.path(etcdClientCert + ".key"),
		"kubelet-certificate-authority": s.path(serverCA.cert()), "kubelet-preferred-address-types": "InternalIP,ExternalIP,Hostname",
		"kubelet-client-certificate": s.path(apiClientCert + ".crt"), "kubelet-client-key": s.path(apiClientCert + ".key"),
		"proxy-client-cert-file": s.path(authProxyCert + ".crt"), "proxy-client-key-file": s.path(authProxyCert + ".key"),
		"requestheader-client-ca-file": s.path(headerCA.cert()), "requestheader-allowed-names": authProxyName,
		"requestheader-username-headers": userHeader, "requestheader-group-headers": groupHeader,
		"service-account-issuer": issuer, "api-audiences": issuer + ",k3s",
		"service-account-key-file": s.path(serviceKey), "service-account-signing-key-file": s.path(serviceKey),
		"service-cluster-ip-range": c.Split("service-cidr")[0], "service-node-port-range": c.String("service-node-port-range"),
	}
	if _, err := os.Stat(auditPolicy); err == nil {
		flags["audit-policy-file"], flags["audit-log-path"] = auditPolicy, auditLog
	}
	if c.Bool("secrets-encryption") {
		flags["encryption-provider-config"] = s.path(encryptionConfig)
	}
	return flags
}

// startElected starts a program that holds a Lease. The Lease is twice the
// usual length, for a loaded host; so that a restart does not pay for that,
// one that this machine held before is given up first.
func (s *server) startElected(ctx context.Context, program string, flags proc.Flags, extra []string) {
	path := "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/" + program
	host, hostErr := os.Hostname()
	lease, err := kube.Get[struct {
		Spec struct{ HolderIdentity string }
	}](ctx, s.api, path)
	if cmp.Or(hostErr, err) == nil && strings.HasPrefix(lease.Spec.HolderIdentity, host+"_") {
		proc.Warn("Failed to release "+program, s.api.Delete(ctx, path))
	}
	maps.Copy(flags, proc.Flags{
		"leader-elect-lease-duration": "30s", "leader-elect-renew-deadline": "25s", "leader-elect-retry-period": "4s",
		"secure-port": "0", // Serving would cost an RSA key at each start.
	})
	s.group.Start(s.release.Program(program), flags.Args(extra))
}
