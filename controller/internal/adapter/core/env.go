// Package core is what the controller's workflows and its API have in common:
// the record, the observations, and the clients that follow from them.
package core

import (
	"cmp"
	"context"
	"crypto/tls"
	"io/fs"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Env is one running controller.
type Env struct {
	Version   string
	StateDir  string
	Root      fs.FS
	Transport http.RoundTripper
	Dial      func(ctx context.Context, address string) (net.Conn, error)
	Log       *slog.Logger

	Store    *store.Store
	Live     *observed.State
	Events   *history.Events
	Journals *history.Journals
	Blobs    blobs.Store
	Desired  *nodespec.Cache

	mu          sync.Mutex
	self        string
	certificate *tls.Certificate
	cloud       *hetznerapi.Client
	cloudAccess [2]string
	redactedFor *record.View
	secrets     []string
}

// Self returns the name of the node that this controller runs on, or "" before it is known.
func (e *Env) Self() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.self
}

// SetSelf records the name of this controller's node.
func (e *Env) SetSelf(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.self = name
}

// ReadFile reads a file of the machine by its absolute path.
func (e *Env) ReadFile(path string) ([]byte, error) {
	return fs.ReadFile(e.Root, strings.TrimPrefix(path, "/"))
}

// OpenFile opens a file of the machine by its absolute path.
func (e *Env) OpenFile(path string) (fs.File, error) {
	return e.Root.Open(strings.TrimPrefix(path, "/"))
}

// Cloud returns the client for the record's Hetzner token. All workflows share it, and so its budget.
func (e *Env) Cloud() *hetznerapi.Client {
	view := e.Store.View()
	token, endpoint := view.GetSecrets().GetHetznerToken(), view.GetEndpoints().GetHetzner()
	e.mu.Lock()
	defer e.mu.Unlock()
	if access := [2]string{token, endpoint}; e.cloud == nil || e.cloudAccess != access {
		e.cloud, e.cloudAccess = hetznerapi.New(hetznerapi.Options{Token: token, Endpoint: endpoint, Transport: e.Transport}), access
	}
	return e.cloud
}

// minSecretLength keeps a password such as "a" from blanking every line.
const minSecretLength = 4

// Redact hides every secret of the cluster in a text.
func (e *Env) Redact(text string) string {
	for _, secret := range e.secretValues() {
		text = strings.ReplaceAll(text, secret, spec.Hidden)
	}
	return text
}

// RedactFinding returns a copy of a finding with no secret in it.
func (e *Env) RedactFinding(f *hkctlv1.Finding) *hkctlv1.Finding {
	f = proto.CloneOf(f)
	f.Message = e.Redact(f.GetMessage())
	for i, line := range f.GetEvidence() {
		f.Evidence[i] = e.Redact(line)
	}
	return f
}

// secretValues never forgets one, since a rotated secret may linger in logs and still work elsewhere.
func (e *Env) secretValues() []string {
	view := e.Store.View()
	e.mu.Lock()
	defer e.mu.Unlock()
	if view == e.redactedFor || view == nil {
		return e.secrets
	}
	own, rotation := view.GetSecrets(), view.GetSecrets().GetK3SRotation()
	all := slices.Concat(e.secrets, slices.Collect(maps.Values(view.GetPoolTokens())),
		[]string{own.GetHetznerToken(), own.GetK3SServerPassword(), own.GetK3SAgentPassword(), own.GetBackupKey()},
		[]string{rotation.GetNextServerPassword(), rotation.GetNextAgentPassword(), rotation.GetPreviousAgentPassword()})
	if e.redactedFor == nil || e.redactedFor.Spec != view.Spec {
		all = append(all, view.Spec.SecretValues()...)
	}
	all = slices.DeleteFunc(all, func(secret string) bool { return len(secret) < minSecretLength })
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	e.redactedFor, e.secrets = view, slices.Compact(all)
	return e.secrets
}
