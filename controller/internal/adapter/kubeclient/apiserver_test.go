package kubeclient_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeclient"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/assets"
)

// apiServer is Kubernetes' own, on loopback, with no node and no controller.
type apiServer struct {
	kube.Cluster
	programs, kubeconfig string
}

func startAPIServer(t *testing.T) apiServer {
	if testing.Short() || runtime.GOOS != "linux" {
		t.Skip("runs Kubernetes' API server, which needs Linux and which -short leaves out")
	}
	ctx, cache, dir := t.Context(), must(assets.OpenCache(t.Output())), t.TempDir()
	programs, programsErr := cache.Kubernetes(ctx, assets.KubernetesVersions()[0])
	etcd, etcdErr := cache.Etcd(ctx)
	if err := errors.Join(programsErr, etcdErr); err != nil && os.Getenv("HKCTL_REQUIRE_TIERS") == "" {
		t.Skip("cannot get Kubernetes:", err)
	} else {
		check(t, err)
	}
	s := apiServer{programs: programs, kubeconfig: filepath.Join(dir, "kubeconfig")}
	write := func(name string, content []byte) string {
		check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	start := func(program string, args ...string) {
		command := exec.CommandContext(ctx, program, args...)
		command.Dir = dir
		check(t, command.Start())
		t.Cleanup(func() { _ = command.Wait() }) // The test's context has killed it.
	}
	// The sockets are named relative to the folder, since their paths must be short.
	start(filepath.Join(etcd, "etcd"), "--unsafe-no-fsync", "--listen-client-urls=unix://etcd:1", "--advertise-client-urls=unix://etcd:1",
		"--listen-peer-urls=unix://etcd:2", "--initial-advertise-peer-urls=unix://etcd:2", "--initial-cluster=default=unix://etcd:2")

	// Another test may take a port once it is free, so this address is the process's own.
	host := fmt.Sprintf("127.%d.%d.%d", 128+os.Getpid()>>16, os.Getpid()>>8&255, os.Getpid()&255)
	listener := must(new(net.ListenConfig).Listen(ctx, "tcp", host+":0"))
	address := listener.Addr().(*net.TCPAddr)
	check(t, listener.Close())
	token := rand.Text()
	key := write("key", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))))}))
	start(filepath.Join(s.programs, "kube-apiserver"), "--etcd-servers=unix://etcd:1", "--cert-dir=.", "--bind-address="+host, "--advertise-address="+host,
		fmt.Sprint("--secure-port=", address.Port), "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.43.0.0/16", "--allow-privileged",
		"--token-auth-file="+write("tokens", []byte(token+",admin,admin,system:masters\n")), "--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file="+key, "--service-account-signing-key-file="+key)
	config := fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "lab", "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
		"clusters": [{"name": "lab", "cluster": {"server": "https://%s", "insecure-skip-tls-verify": true}}], "users": [{"name": "lab", "user": {"token": %q}}]}`, address, token)
	write("kubeconfig", config)
	s.Cluster = must(kubeclient.Connector{}.Connect(ctx, config))
	eventually(t, "the API server answers", func() error { return second(s.Identity(ctx)) })
	eventually(t, "it is ready", func() error { return second(s.try(t, "", "get", "--raw=/readyz")) })
	return s
}

func (s apiServer) try(t *testing.T, stdin string, args ...string) (string, error) {
	own := []string{"--kubeconfig=" + s.kubeconfig, "--cache-dir=" + filepath.Dir(s.kubeconfig)}
	command := exec.CommandContext(t.Context(), filepath.Join(s.programs, "kubectl"), slices.Concat(own, args)...)
	command.Stdin = strings.NewReader(stdin)
	out, err := command.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("kubectl %v: %w: %s", args, err, out)
	}
	return string(out), err
}

// kubectl splits its command at spaces.
func (s apiServer) kubectl(t *testing.T, command string, stdin ...string) string {
	t.Helper()
	out, err := s.try(t, strings.Join(stdin, "\n---\n"), strings.Fields(command)...)
	check(t, err)
	return out
}

func (s apiServer) expect(t *testing.T, command string, texts ...string) {
	t.Helper()
	out := s.kubectl(t, command)
	for _, text := range texts {
		if !strings.Contains(out, text) {
			t.Errorf("kubectl %s lacks %q:\n%s", command, text, out)
		}
	}
}
