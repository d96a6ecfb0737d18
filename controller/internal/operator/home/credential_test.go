package home

import (
	"os"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
)

func withKey(t *testing.T) Cluster {
	t.Helper()
	pair, err := pki.NewClaimPair()
	if err != nil {
		t.Fatal(err)
	}
	return Cluster{Name: "prod", ID: "abc123", Project: "mine", Operator: PairOf(pair), Setup: &Setup{CAKey: "secret"}}
}

func TestCredentialSurvivesItsJourney(t *testing.T) {
	own := withKey(t)
	line := own.Credential()
	for name, text := range map[string]string{
		"as printed": line + "\n", "from Notepad": "\ufeff" + line + "\r\n", "quoted": `"` + line + `"`, "wrapped": line[:72] + "\r\n  " + line[72:],
	} {
		got, err := ParseCredential(text)
		if err != nil || got.Operator != own.Operator || got.Setup != nil || got.Project != "" {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestDamagedCredentialIsNamed(t *testing.T) {
	line := withKey(t).Credential()
	for text, want := range map[string]string{
		"": "does not start with", line[1:]: "does not start with", line[:200]: "cut short", line + "!": "damaged",
		credentialPrefix + "eyJ2ZXJzaW9uIjo5fQ": "use a newer hkctl",
	} {
		if _, err := ParseCredential(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

func TestTransientClusterIsNeverWritten(t *testing.T) {
	folder, own := Home{t.TempDir()}, withKey(t)
	own.Transient = true
	if err := folder.Save(&own); err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(folder.Dir); len(entries) > 0 {
		t.Errorf("wrote %v", entries)
	}
}
