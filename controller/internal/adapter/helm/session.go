package helm

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"sync/atomic"

	"helm.sh/helm/v4/pkg/action"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// session is Helm, set up for one call in one namespace.
type session struct {
	*action.Configuration
	// troubled is set once the API server failed to serve a request.
	troubled atomic.Bool
}

// open binds every request to the context. Helm passes none on itself, and a
// controller that has lost its Lease must not write any more.
func (c *Client) open(ctx context.Context, namespace string) (*session, error) {
	// Helm's log lines may repeat values, and its errors say all that they do.
	s := &session{Configuration: action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))}
	config := rest.CopyConfig(c.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return boundTransport{ctx: ctx, next: next, troubled: &s.troubled}
	})
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("set up Helm: %w", err)
	}
	cached := memory.NewMemCacheClient(client)
	clients := clientGetter{config: config, namespace: namespace, discovery: cached, mapper: restmapper.NewDeferredDiscoveryRESTMapper(cached)}
	if err := s.Init(clients, namespace, "secret"); err != nil {
		return nil, fmt.Errorf("set up Helm: %w", err)
	}
	s.Releases.MaxHistory = maxHistory
	return s, nil
}

// boundTransport ends each request with a context, besides the request's own.
type boundTransport struct {
	ctx      context.Context
	next     http.RoundTripper
	troubled *atomic.Bool
}

func (t boundTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := t.ctx.Err(); err != nil {
		t.troubled.Store(true)
		return nil, err
	}
	ctx, cancel := context.WithCancel(request.Context())
	stop := context.AfterFunc(t.ctx, cancel)
	release := func() { stop(); cancel() }
	response, err := t.next.RoundTrip(request.WithContext(ctx))
	if err != nil {
		t.troubled.Store(true)
		release()
		return nil, err
	}
	if response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests {
		t.troubled.Store(true)
	}
	response.Body = releasingBody{ReadCloser: response.Body, release: release}
	return response, nil
}

type releasingBody struct {
	io.ReadCloser
	release func()
}

func (b releasingBody) Close() error {
	defer b.release()
	return b.ReadCloser.Close()
}

// clientGetter gives Helm its clients without a kubeconfig file or a cache on disk.
type clientGetter struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
}

func (g clientGetter) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g clientGetter) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

func (g clientGetter) ToRESTMapper() (meta.RESTMapper, error) { return g.mapper, nil }

func (g clientGetter) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	overrides := &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: g.namespace}}
	return clientcmd.NewDefaultClientConfig(*clientcmdapi.NewConfig(), overrides)
}
