package redact

import (
	"testing"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestWithholdHidesLongTextsAndStoredArguments(t *testing.T) {
	withholder := NewWithholder([]string{"info", "a-long-value", "a-long-value-and-more"})
	for text, want := range map[string]string{
		"info: a-long-value-and-more, a-long-value":                "info: [redacted], [redacted]",
		`ada ran ["mysql" "--password" "x"] on prod-cp-1`:          `ada ran ["mysql"] on prod-cp-1`,
		`msg="[\"mysql -p x\"] on prod-cp-1 exited with status 0"`: `msg="[\"mysql\"] on prod-cp-1 exited with status 0"`,
	} {
		original := &hkctlv1.ClusterStatus{Name: text, Findings: []*hkctlv1.Finding{{Message: text, Evidence: []string{text}}}}
		got := Withhold(withholder, original)
		if f := got.GetFindings()[0]; f.GetMessage() != want || f.GetEvidence()[0] != want || got.GetName() != text || original.GetFindings()[0].GetMessage() != text {
			t.Errorf("got %v, want %q", got, want)
		}
	}
}
