package display

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// noisy sets the title, clears the screen in two spellings, returns the carriage and reverses the text.
const noisy = "a\x1b]0;title\x07\x1b[2J\u009b2J\x9b\r\u202e\x7fz"

func harmless(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return dangerous(r) && r != '\n' && r != '\t' })
}

func TestNoTextCanDriveTheTerminal(t *testing.T) {
	found := []*hkctlv1.Finding{{Code: noisy, Message: noisy, Fix: noisy, File: noisy + "f", Path: noisy + "p", Node: noisy + "n", Evidence: []string{noisy}}}
	status := &hkctlv1.ClusterStatus{
		Name: noisy, K3SVersion: noisy, Controller: noisy, WaitingFor: []string{noisy}, Findings: found,
		Nodes: []*hkctlv1.NodeStatus{{Name: noisy, Detail: noisy, K3SVersion: noisy}}, Addons: []*hkctlv1.AddonStatus{{Name: noisy, Detail: noisy}},
	}
	for name, print := range map[string]func(*Printer){
		"status":   func(p *Printer) { p.Status(status) },
		"json":     func(p *Printer) { p.JSON(StatusOf(status)) },
		"findings": func(p *Printer) { p.Findings(found) },
		"event": func(p *Printer) {
			p.Event(&hkctlv1.Event{Kind: noisy, Message: noisy, Actor: noisy, Evidence: []string{noisy}})
		},
		"log": func(p *Printer) { p.LogEntry(&hkctlv1.JournalEntry{Identifier: noisy, Message: []byte(noisy)}) },
		"plan": func(p *Printer) {
			p.Plan(noisy, &hkctlv1.Plan{Changes: []*hkctlv1.Change{{Kind: noisy, Name: noisy, Detail: noisy}}, Cost: &hkctlv1.Cost{Currency: noisy}})
		},
	} {
		var out strings.Builder
		print(NewPrinter(&out, true))
		if !harmless(out.String()) || !strings.Contains(out.String(), "title") {
			t.Errorf("%s printed %q", name, out.String())
		}
	}
}

func TestJSONKeepsWhatItEscapes(t *testing.T) {
	const text = "\x1b \u009b \u202e \x7f é <"
	var out strings.Builder
	NewPrinter(&out, false).JSONLine(text)
	var back string
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != text {
		t.Errorf("%s reads back as %q, %v", out.String(), back, err)
	}
}

func TestALogLineCannotPassForAnother(t *testing.T) {
	var out strings.Builder
	NewPrinter(&out, false).LogEntry(&hkctlv1.JournalEntry{Identifier: "k3s", Message: []byte("first\nsecond\n")})
	if !strings.HasSuffix(out.String(), " k3s: first\n    second\n") {
		t.Errorf("got %q", out.String())
	}
}

func FuzzStreamIsSafeHoweverItIsSplit(f *testing.F) {
	f.Add(noisy+"é€", 3)
	f.Add("€\u009b", 1)
	f.Fuzz(func(t *testing.T, text string, size int) {
		text += "\n"
		var out strings.Builder
		stream := &safeWriter{to: &out}
		for rest := text; rest != ""; {
			n := min(max(size, 1), len(rest))
			_, _ = stream.Write([]byte(rest[:n]))
			rest = rest[n:]
		}
		if !harmless(out.String()) || out.String() != SafeLines(text) {
			t.Errorf("%q became %q, want %q", text, out.String(), SafeLines(text))
		}
	})
}

func TestStatusJSONHasThePromisedFields(t *testing.T) {
	var out strings.Builder
	NewPrinter(&out, false).JSONLine(StatusOf(&hkctlv1.ClusterStatus{Name: "prod", Nodes: []*hkctlv1.NodeStatus{
		{Name: "prod-cp-1", Pool: "cp", Role: hkctlv1.Role_ROLE_CONTROL_PLANE, ServerId: 42},
	}}))
	for _, want := range []string{
		`"name":"prod","ready":false`, `"findings":[]`,
		`{"name":"prod-cp-1","pool":"cp","role":"control-plane","server_id":42,"connected":false,"ready":false,"k3s_version":""`,
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s lacks %s", out.String(), want)
		}
	}
}
