//go:build linux

package server

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

// authority is a CA, by the path of its files without their endings.
type authority string

const (
	serverCA     authority = "tls/server-ca"
	clientCA     authority = "tls/client-ca"
	headerCA     authority = "tls/request-header-ca"
	etcdServerCA authority = "tls/etcd/server-ca"
	etcdPeerCA   authority = "tls/etcd/peer-ca"
)

func (a authority) cert() string { return string(a) + ".crt" }
func (a authority) key() string  { return string(a) + ".key" }

const (
	serviceKey       = "tls/service.key"
	encryptionConfig = "cred/encryption-config.json"
)

// Certificates, by the path of their files without their endings.
const (
	servingCert    = "tls/serving-kube-apiserver"
	adminCert      = "tls/client-admin"
	apiClientCert  = "tls/client-kube-apiserver"
	authProxyCert  = "tls/client-auth-proxy"
	controllerCert = "tls/client-controller"
	schedulerCert  = "tls/client-scheduler"
	etcdClientCert = "tls/etcd/client"
	etcdServerCert = "tls/etcd/server-client"
	etcdPeerCert   = "tls/etcd/peer-server-client"
)

const authProxyName = "system:auth-proxy"

func (s *server) issue(ca authority, subject pki.Subject) (pki.Pair, error) {
	return pki.Pair{Cert: s.files[ca.cert()], Key: s.files[ca.key()]}.Issue(subject)
}

func (s *server) advertiseAddress() string {
	external := append(s.config.Split("node-external-ip"), "")
	return cmp.Or(s.config.String("advertise-address"), external[0], s.node.IP)
}

// issueCertificates renews every leaf, where k3s renews only those near their end.
func (s *server) issueCertificates() error {
	local := []string{"localhost", "127.0.0.1", "::1", s.node.Name, s.node.IP}
	api := slices.Concat(local, s.node.Request().IPs, s.config.Split("tls-san"), []string{
		apiHost, s.advertiseAddress(), s.config.ServiceAddress(1), "kubernetes", "kubernetes.default", "kubernetes.default.svc",
		"kubernetes.default.svc." + s.config.String("cluster-domain"),
	})
	masters := []string{"system:masters"}
	leaves := map[string]pki.Pair{}
	for name, leaf := range map[string]struct {
		ca      authority
		subject pki.Subject
	}{
		servingCert:    {serverCA, pki.Subject{Name: "k3s", Hosts: api}},
		adminCert:      {clientCA, pki.Subject{Name: "system:admin", Groups: masters}},
		apiClientCert:  {clientCA, pki.Subject{Name: "system:apiserver", Groups: masters}},
		controllerCert: {clientCA, pki.Subject{Name: "system:kube-controller-manager"}},
		schedulerCert:  {clientCA, pki.Subject{Name: "system:kube-scheduler"}},
		authProxyCert:  {headerCA, pki.Subject{Name: authProxyName}},
		etcdClientCert: {etcdServerCA, pki.Subject{Name: "etcd-client"}},
		etcdServerCert: {etcdServerCA, pki.Subject{Name: "etcd-server", Hosts: local}},
		etcdPeerCert:   {etcdPeerCA, pki.Subject{Name: "etcd-peer", Hosts: local}},
	} {
		pair, err := s.issue(leaf.ca, leaf.subject)
		if err != nil {
			return err
		}
		if err := pair.Write(s.path(name)); err != nil {
			return err
		}
		leaves[name] = pair
	}
	ca := s.files[serverCA.cert()]
	s.etcd = etcd.NewClient(leaves[etcdClientCert].TLS(s.files[etcdServerCA.cert()]))
	s.api = kube.NewClient(s.apiURL(), leaves[adminCert].TLS(ca))

	mode, err := strconv.ParseUint(s.config.String("write-kubeconfig-mode"), 8, 32)
	if err != nil {
		return fmt.Errorf("invalid write-kubeconfig-mode: %w", err)
	}
	kubeconfig := s.config.String("write-kubeconfig")
	return errors.Join(
		pki.WriteFile(s.path("cred/admin.kubeconfig"), leaves[adminCert].Kubeconfig(s.apiURL(), ca)),
		pki.WriteFile(s.path("cred/controller.kubeconfig"), leaves[controllerCert].Kubeconfig(s.apiURL(), ca)),
		pki.WriteFile(s.path("cred/scheduler.kubeconfig"), leaves[schedulerCert].Kubeconfig(s.apiURL(), ca)),
		pki.WriteFile(kubeconfig, leaves[adminCert].Kubeconfig("https://127.0.0.1:"+s.config.String("https-listen-port"), ca)),
		os.Chmod(kubeconfig, fs.FileMode(mode)),
	)
}

// grant returns a node's certificates, and the settings that servers decide.
func (s *server) grant(n supervisor.Node) (supervisor.Grant, error) {
	c := s.config
	g := supervisor.Grant{
		ServerCA: s.files[serverCA.cert()], ClientCA: s.files[clientCA.cert()],
		ClusterCIDR: c.Split("cluster-cidr")[0], ServiceIP: c.ServiceAddress(1),
		ClusterDNS: c.ClusterDNS(), ClusterDomain: c.String("cluster-domain"),
		FlannelBackend: c.String("flannel-backend"), FlannelExternalIP: c.Bool("flannel-external-ip"),
		DisableCCM: c.Bool("disable-cloud-controller"), DisableKubeProxy: c.Bool("disable-kube-proxy"),
		DisableNetworkPolicy: c.Bool("disable-network-policy"),
	}
	var errs [4]error
	g.Kubelet, errs[0] = s.issue(clientCA, pki.Subject{Name: "system:node:" + n.Name, Groups: []string{"system:nodes"}})
	g.Serving, errs[1] = s.issue(serverCA, pki.Subject{Name: n.Name, Hosts: append([]string{n.Name, "localhost", "127.0.0.1"}, n.IPs...)})
	g.KubeProxy, errs[2] = s.issue(clientCA, pki.Subject{Name: "system:kube-proxy"})
	g.Controller, errs[3] = s.issue(clientCA, pki.Subject{Name: "system:k3s-controller"})
	return g, errors.Join(errs[:]...)
}
