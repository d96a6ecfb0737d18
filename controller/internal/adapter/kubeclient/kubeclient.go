// Package kubeclient implements package kube with client-go. It keeps one watch,
// on nodes, and reads everything else by name, so that its memory does not grow
// with the cluster's pods.
package kubeclient

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/hkctl/hkctl/controller/internal/adapter/helm"
	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/kube"
)

// fieldManager names hkctl as the owner of the fields that it sets.
const fieldManager = "hkctl"

// Connector implements kube.Connector. Its zero value is ready to use.
type Connector struct {
	// Dial reaches the API server; the default dialer if nil.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
	// Charts carries downloads of charts; the default transport if nil.
	Charts http.RoundTripper
}

// Connect implements kube.Connector.
func (c Connector) Connect(ctx context.Context, kubeconfig []byte) (kube.Cluster, error) {
	config, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent, config.Dial = "hk-controller", c.Dial
	// The API server shares out its capacity itself. A limit here would let the labels of 1,000 nodes delay the Lease.
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}

	heads, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	untyped, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	compact := rest.CopyConfig(config)
	compact.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	typed, err := kubernetes.NewForConfig(compact)
	if err != nil {
		return nil, fmt.Errorf("set up the Kubernetes client: %w", err)
	}
	inspector := kubeloss.Inspector{Typed: typed, Metadata: heads}
	connected := newCluster(ctx, typed, untyped, helm.New(config, inspector, c.Charts))
	connected.inspector = inspector
	return connected, nil
}

type cluster struct {
	kube.Releases
	typed     kubernetes.Interface
	untyped   dynamic.Interface
	inspector kubeloss.Inspector
	nodes     *nodeCache
	pods      podCache
	// manifests is held while one changes, since pruning reads what the others have.
	manifests sync.Mutex
}

func newCluster(ctx context.Context, typed kubernetes.Interface, untyped dynamic.Interface, releases kube.Releases) *cluster {
	return &cluster{Releases: releases, typed: typed, untyped: untyped, nodes: newNodeCache(ctx, typed.CoreV1().Nodes())}
}

func (c *cluster) Identity(ctx context.Context) (string, error) {
	namespace, err := c.typed.CoreV1().Namespaces().Get(ctx, kube.SystemNamespace, metav1.GetOptions{})
	if err != nil {
		return "", failed("read namespace", kube.SystemNamespace, err)
	}
	return string(namespace.UID), nil
}

// failed names the operation, and gives the error its meaning in package kube.
func failed(operation, name string, err error) error {
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err):
		err = kube.ErrNotFound
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err):
		err = kube.ErrConflict
	}
	return fmt.Errorf("%s %s: %w", operation, name, err)
}

func ignoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
