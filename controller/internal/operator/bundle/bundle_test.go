package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"
)

func TestRedactsSecretsAndKeepsTheRest(t *testing.T) {
	for text, want := range map[string]string{
		"login with hunter2! failed":                                              "login with [redacted] failed",
		"join K10" + strings.Repeat("ab", 32) + "::node:0123 now":                 "join [redacted] now",
		"a\n-----BEGIN EC PRIVATE KEY-----\nMHc\n-----END EC PRIVATE KEY-----\nb": "a\n[redacted]\nb",
		"Authorization: Bearer abcdef0123456789":                                  "Authorization: Bearer [redacted]",
		"pull https://bob:pa55@registry.example/v2":                               "pull https://bob:[redacted]@registry.example/v2",
		`{"message": "HCLOUD_TOKEN=abcdefgh1234 set"}`:                            `{"message": "HCLOUD_TOKEN=[redacted] set"}`,
		`{"message": "got {\"password\":\"abcdefgh1234\"}"}`:                      `{"message": "got {\"password\":\"[redacted]\"}"}`,
		"k3s agent --token abc --debug":                                           "k3s agent --token [redacted] --debug",
		"the token was refused by https://10.0.0.2:6443/cacerts":                  "the token was refused by https://10.0.0.2:6443/cacerts",
	} {
		if got := Redact(text, []string{"hunter2!", "a"}); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestFilesAreRedactedAndStayInTheirFolder(t *testing.T) {
	var out bytes.Buffer
	w := New(&out, "bundle", []string{"hunter2!"})
	w.Add("it is hunter2!", "nodes", "../../x.log")
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	unzipped, err := gzip.NewReader(&out)
	if err != nil {
		t.Fatal(err)
	}
	archive := tar.NewReader(unzipped)
	header, err := archive.Next()
	if err != nil {
		t.Fatal(err)
	}
	if text, _ := io.ReadAll(archive); header.Name != "bundle/nodes/_._.._x.log" || string(text) != "it is [redacted]" {
		t.Errorf("got %s with %q", header.Name, text)
	}
}
