//go:build linux

package server

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/kube"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
	"github.com/hkctl/hkctl/lab/k3s/token"
)

const (
	userHeader  = "X-Remote-User"
	groupHeader = "X-Remote-Group"
)

var errStarting = errors.New("runtime core not ready")

// callerKey finds a connection's *caller in a request's context.
type callerKey struct{}

// serve opens port 6443, where the supervisor and Kubernetes answer together.
func (s *server) serve(ctx context.Context) error {
	serving, servingErr := pki.Read(s.path(servingCert))
	proxy, proxyErr := pki.Read(s.path(authProxyCert))
	if err := errors.Join(servingErr, proxyErr); err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", s.apiProxy(proxy))
	mux.HandleFunc("/ping", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "pong") })
	mux.HandleFunc("/cacerts", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(s.files[serverCA.cert()]) })
	mux.HandleFunc("/db/info", s.serveMembers)
	supervisor.Register.Handle(mux, s.isNode, s.register)
	supervisor.APIServers.Handle(mux, s.isNode, s.apiServers)
	supervisor.Bootstrap.Handle(mux, s.isServer, s.shareBootstrap)
	supervisor.RotateToken.Handle(mux, s.isServer, s.rotateToken)
	supervisor.RotateCAs.Handle(mux, s.isServer, s.rotateCAs)
	supervisor.JoinEtcd.Handle(mux, s.isServer, s.admit)
	supervisor.Snapshots.Handle(mux, s.isServer, s.snapshots)

	local, err := net.Listen("tcp", "127.0.0.1:"+s.config.String("lb-server-port"))
	if err != nil {
		return err
	}
	listener, err := listenShared(ctx, s.config.String("https-listen-port"))
	if err != nil {
		return errors.Join(err, local.Close())
	}
	config := serving.TLS(nil)
	config.ClientAuth, config.NextProtos = tls.RequestClientCert, []string{"h2", "http/1.1"}
	web := &http.Server{
		Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0),
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, callerKey{}, &caller{})
		},
	}
	context.AfterFunc(ctx, func() { web.Close() })
	s.group.Go(func() error { return web.Serve(tls.NewListener(local, config)) })
	s.group.Go(func() error { return web.Serve(tls.NewListener(listener, config)) })
	return nil
}

// caller is a connection's client certificate, verified once.
type caller struct {
	once sync.Once
	cert *x509.Certificate
}

// certificate returns the client's certificate if our CA signed it, or else nil.
func (s *server) certificate(r *http.Request) *x509.Certificate {
	c := r.Context().Value(callerKey{}).(*caller)
	c.once.Do(func() {
		if len(r.TLS.PeerCertificates) == 0 {
			return
		}
		leaf := r.TLS.PeerCertificates[0]
		if _, err := leaf.Verify(x509.VerifyOptions{
			Roots: pki.Pool(s.files[clientCA.cert()]), KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		}); err == nil {
			c.cert = leaf
		}
	})
	return c.cert
}

func hasPassword(r *http.Request, user, password string) bool {
	gotUser, got, ok := r.BasicAuth()
	return ok && gotUser == user && subtle.ConstantTimeCompare([]byte(got), []byte(password)) == 1
}

func (s *server) isServer(r *http.Request) bool { return hasPassword(r, token.ServerUser, s.password) }

func (s *server) isNode(r *http.Request) bool {
	cert := s.certificate(r)
	return s.isServer(r) || hasPassword(r, token.NodeUser, s.agentPassword()) ||
		cert != nil && slices.Contains(cert.Subject.Organization, "system:nodes")
}

// apiProxy passes requests on to the API server. TLS ends here, so a client
// certificate travels on as headers, which the API server trusts only from
// the front proxy's certificate.
func (s *server) apiProxy(frontProxy pki.Pair) http.Handler {
	type route struct{ certified, upgrade bool }
	proxies := map[route]*httputil.ReverseProxy{}
	for _, way := range []route{{false, false}, {false, true}, {true, false}, {true, true}} {
		identity := pki.Pair{}
		if way.certified {
			identity = frontProxy
		}
		transport := kube.Transport(identity.TLS(s.files[serverCA.cert()]))
		transport.DisableCompression = true
		if way.upgrade { // exec and port-forward need HTTP/1.1.
			transport.Protocols = new(http.Protocols)
			transport.Protocols.SetHTTP1(true)
		}
		proxies[way] = &httputil.ReverseProxy{
			Transport: transport, ErrorLog: log.New(io.Discard, "", 0),
			Rewrite: func(r *httputil.ProxyRequest) {
				r.SetURL(&url.URL{Scheme: "https", Host: s.apiAddress()})
				r.Out.Header.Del(userHeader)
				r.Out.Header.Del(groupHeader)
				if cert := s.certificate(r.In); cert != nil {
					r.Out.Header.Set(userHeader, cert.Subject.CommonName)
					r.Out.Header[groupHeader] = cert.Subject.Organization
				}
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(http.StatusServiceUnavailable)
				_, _ = io.WriteString(w, `{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure",`+
					`"message":"apiserver not ready","reason":"ServiceUnavailable","code":503}`)
			},
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxies[route{s.certificate(r) != nil, r.Header.Get("Upgrade") != ""}].ServeHTTP(w, r)
	})
}

func (s *server) serveMembers(w http.ResponseWriter, r *http.Request) {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // Without a host it is not local.
	if !net.ParseIP(host).IsLoopback() && !s.isServer(r) {
		http.Error(w, signature.NotAuthorized, http.StatusUnauthorized)
		return
	}
	if !s.managed {
		http.Error(w, signature.NoEtcd, http.StatusBadRequest)
		return
	}
	members, err := s.etcd.Members(r.Context())
	if err != nil {
		http.Error(w, "failed to get etcd MemberList: "+err.Error(), http.StatusInternalServerError)
		return
	}
	// k3s writes IDs as numbers, and the gateway as strings.
	type member struct {
		etcd.Member
		ID json.Number `json:"ID"`
	}
	var reply struct {
		Members []member `json:"members"`
	}
	for _, m := range members {
		reply.Members = append(reply.Members, member{m, json.Number(m.ID)})
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(reply)
}

func (s *server) shareBootstrap(ctx context.Context, _ supervisor.None) (supervisor.Cluster, error) {
	if !s.managed {
		return supervisor.Cluster{}, supervisor.Refusal{Status: http.StatusBadRequest, Reason: signature.NoEtcd}
	}
	return supervisor.Cluster{Critical: s.config.Critical(), Files: s.storedFiles(ctx)}, nil
}

func (s *server) register(ctx context.Context, n supervisor.Node) (supervisor.Grant, error) {
	if !s.ready.Load() {
		return supervisor.Grant{}, errStarting
	}
	if err := s.checkPassword(ctx, n); err != nil {
		return supervisor.Grant{}, err
	}
	return s.grant(n)
}

func (s *server) apiServers(ctx context.Context, _ supervisor.None) ([]string, error) {
	slice, err := kube.Get[struct {
		Endpoints []struct{ Addresses []string }
	}](ctx, s.api, "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices/kubernetes")
	var servers []string
	for _, endpoint := range slice.Endpoints {
		servers = append(servers, net.JoinHostPort(endpoint.Addresses[0], s.config.String("https-listen-port")))
	}
	return servers, err
}
