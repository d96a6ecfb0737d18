package addons

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Bounds on what a chart or a pod can put into a finding.
const (
	maxLineBytes     = 500
	maxEvidenceLines = 20
)

// secretsOf lists what a chart's error or a pod's log might repeat, longest first.
func (s *supervisor) secretsOf(in Inputs) []string {
	if s.secretsFrom != in.Spec {
		s.secretsFrom, s.specSecrets = in.Spec, in.Spec.SecretValues()
	}
	plain := append(slices.Clone(s.specSecrets), in.Record.GetSecrets().GetHetznerToken())
	for _, token := range in.Record.GetPoolTokens() {
		plain = append(plain, token)
	}
	var all []string
	for _, secret := range plain {
		if secret != "" {
			all = append(all, secret, base64.StdEncoding.EncodeToString([]byte(secret)))
		}
	}
	slices.SortFunc(all, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return all
}

func redact(text string, secrets []string) string {
	for _, secret := range secrets {
		text = strings.ReplaceAll(text, secret, spec.Hidden)
	}
	return text
}

// firstLine also makes the text valid UTF-8, without which no status could be sent at all.
func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	if len(line) > maxLineBytes {
		line = line[:maxLineBytes] + "..."
	}
	return strings.ToValidUTF8(line, "?")
}

// evidence redacts before it cuts, so that no part of a secret is left behind.
func evidence(texts, secrets []string) []string {
	var lines []string
	for line := range strings.Lines(redact(strings.Join(texts, "\n"), secrets)) {
		if line = firstLine(line); strings.TrimSpace(line) != "" && len(lines) < maxEvidenceLines {
			lines = append(lines, line)
		}
	}
	return lines
}
