// Package supervisor is the API that a server offers to other nodes and to
// k3s's own commands, beside Kubernetes on port 6443. Only /cacerts, /ping and
// /db/info match k3s on the wire; the rest is private to the stand-in.
package supervisor

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/token"
)

// Method is a call's path, typed by its request and its reply.
type Method[In, Out any] string

// The calls. The first two take either token, and the rest the server's.
const (
	Register    Method[Node, Grant]                 = "/v1-k3s/config"
	APIServers  Method[None, []string]              = "/v1-k3s/apiservers"
	Bootstrap   Method[None, Cluster]               = "/v1-k3s/server-bootstrap"
	RotateToken Method[string, None]                = "/v1-k3s/token"
	RotateCAs   Method[Files, None]                 = "/v1-k3s/cert/cacerts"
	JoinEtcd    Method[etcd.Member, []etcd.Member]  = "/db/join"
	Snapshots   Method[SnapshotRequest, []Snapshot] = "/db/snapshot"
)

// None is an empty request or reply.
type None struct{}

// Node is who asks to register.
type Node struct {
	Name, Password string
	IPs            []string
}

// Grant is what a node needs to run.
type Grant struct {
	ServerCA, ClientCA                      []byte
	Kubelet, Serving, KubeProxy, Controller pki.Pair

	ClusterCIDR, ServiceIP, ClusterDNS, ClusterDomain, FlannelBackend string

	FlannelExternalIP, DisableCCM, DisableKubeProxy, DisableNetworkPolicy bool
}

// Files is the secrets that all servers share, by path under the server's folder.
type Files map[string][]byte

// Cluster is what a joining server takes over.
type Cluster struct {
	Critical config.Critical
	Files    Files
}

// SnapshotRequest is one run of k3s etcd-snapshot.
type SnapshotRequest struct {
	Operation string
	Names     []string
	Dir       string
	Retention int
}

// Snapshot is one file on a server.
type Snapshot struct {
	Name, Path string
	Size       int64
	Created    time.Time
}

// Refusal is an error with its HTTP status.
type Refusal struct {
	Status int
	Reason string
}

func (r Refusal) Error() string { return r.Reason }

// Refused reports whether err is a Refusal with that status.
func Refused(err error, status int) bool {
	var refusal Refusal
	return errors.As(err, &refusal) && refusal.Status == status
}

// Handle serves the method to callers that allow accepts.
func (m Method[In, Out]) Handle(mux *http.ServeMux, allow func(*http.Request) bool, serve func(context.Context, In) (Out, error)) {
	mux.HandleFunc(string(m), func(w http.ResponseWriter, r *http.Request) {
		if !allow(r) {
			http.Error(w, signature.NotAuthorized, http.StatusUnauthorized)
			return
		}
		var in In
		if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		out, err := serve(r.Context(), in)
		if err != nil {
			refusal := Refusal{Status: http.StatusServiceUnavailable}
			errors.As(err, &refusal)
			http.Error(w, err.Error(), refusal.Status)
			return
		}
		_ = json.NewEncoder(w).Encode(out) // A caller that left asks again.
	})
}

// Call asks a server.
func (m Method[In, Out]) Call(ctx context.Context, c *Client, in In) (Out, error) {
	var out Out
	body, err := json.Marshal(in)
	if err != nil {
		return out, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+string(m), bytes.NewReader(body))
	if err != nil {
		return out, err
	}
	if !c.token.Bootstrap { // The stand-in issues no bootstrap tokens, so none is valid.
		request.SetBasicAuth(c.token.User, c.token.Password)
	}
	if body, err = read(c.http, request); err == nil {
		err = json.Unmarshal(body, &out)
	}
	return out, err
}

// Client is a verified connection to a server.
type Client struct {
	url   string
	token token.Token
	http  *http.Client
}

// Connect fetches the server's CA and checks it against the token's pin before
// any credential is sent. A node that has joined before also shows its identity.
func Connect(ctx context.Context, url, joinToken, defaultUser string, identity pki.Pair) (*Client, error) {
	t, err := token.Parse(joinToken)
	if err != nil {
		return nil, err
	}
	if t.User == "" {
		t.User = defaultUser
	}
	url = strings.TrimSuffix(url, "/")
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/cacerts", nil)
	if err != nil {
		return nil, err
	}
	ca, err := read(newHTTP(&tls.Config{InsecureSkipVerify: true}, 20*time.Second), request)
	if err != nil {
		return nil, errors.New(signature.NoCACerts(err.Error()))
	}
	if err := t.CheckCA(ca); err != nil {
		return nil, err
	}
	c := &Client{url: url, token: t, http: newHTTP(identity.TLS(ca), 2*time.Minute)}
	if _, err := read(c.http, request); err != nil {
		return nil, fmt.Errorf("CA cert validation failed: %w", err)
	}
	return c, nil
}

func newHTTP(config *tls.Config, timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
}

func read(client *http.Client, request *http.Request) ([]byte, error) {
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = Refusal{response.StatusCode, strings.TrimSpace(string(body))}
	}
	return body, err
}
