package addons

import "strings"

// Bounds on what a chart or a pod can put into a finding.
const (
	maxLineBytes     = 500
	maxEvidenceLines = 20
)

// firstLine also makes the text valid UTF-8, without which no status could be sent at all.
func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	if len(line) > maxLineBytes {
		line = line[:maxLineBytes] + "..."
	}
	return strings.ToValidUTF8(line, "?")
}

// evidence redacts before it cuts, so that no part of a secret is left behind.
func evidence(texts []string, redact func(string) string) []string {
	var lines []string
	for line := range strings.Lines(redact(strings.Join(texts, "\n"))) {
		if line = firstLine(line); strings.TrimSpace(line) != "" && len(lines) < maxEvidenceLines {
			lines = append(lines, line)
		}
	}
	return lines
}
