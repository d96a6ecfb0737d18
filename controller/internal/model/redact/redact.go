// Package redact hides a cluster's secrets in text.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// minSecretLength keeps a password such as "a" from blanking every line.
const minSecretLength = 4

// Redactor knows the secrets of every record that it has seen. It never forgets
// one, since a rotated secret may linger in logs and still work elsewhere.
type Redactor struct {
	current func() *record.View

	mu   sync.Mutex
	seen *record.View
	// secrets are longest first, so that none leaves a part of another behind.
	secrets []string
	// withholder was made from the file withheld.
	withheld   *spec.Cluster
	withholder Withholder
}

// New returns a redactor that follows a record, which may be nil at first.
func New(current func() *record.View) *Redactor { return &Redactor{current: current} }

// Text hides every secret in a text, also where it stands in base64, as in a Kubernetes Secret.
func (r *Redactor) Text(text string) string {
	for _, secret := range r.known() {
		text = strings.ReplaceAll(text, secret, spec.Hidden)
	}
	return text
}

// Finding returns a copy of a finding with no secret in it.
func (r *Redactor) Finding(f *hkctlv1.Finding) *hkctlv1.Finding {
	f = proto.CloneOf(f)
	f.Message = r.Text(f.GetMessage())
	for i, line := range f.GetEvidence() {
		f.Evidence[i] = r.Text(line)
	}
	return f
}

func (r *Redactor) known() []string {
	view := r.current()
	r.mu.Lock()
	defer r.mu.Unlock()
	if view == r.seen || view == nil {
		return r.secrets
	}
	own, rotation := view.GetSecrets(), view.GetSecrets().GetK3SRotation()
	plain := slices.AppendSeq([]string{
		own.GetHetznerToken(), own.GetK3SServerPassword(), own.GetK3SAgentPassword(), own.GetBackupKey(),
		rotation.GetNextServerPassword(), rotation.GetNextAgentPassword(), rotation.GetPreviousServerPassword(), rotation.GetPreviousAgentPassword(),
	}, maps.Values(view.GetPoolTokens()))
	plain = append(plain, own.GetEarlierBackupKeys()...)
	for _, key := range record.RecordKeys(view.Record) {
		plain = append(plain, hex.EncodeToString(key))
	}
	if r.seen == nil || r.seen.Spec != view.Spec { // Finding these copies the spec.
		plain = append(plain, view.Spec.SecretValues()...)
	}
	all := slices.Clone(r.secrets)
	for _, secret := range plain {
		if len(secret) >= minSecretLength {
			all = append(all, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	r.seen, r.secrets = view, slices.Compact(all)
	return r.secrets
}
