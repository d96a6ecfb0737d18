package hetznerapi_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

func TestFindToken(t *testing.T) {
	token, home := strings.Repeat("Ab3x", 16), t.TempDir()
	write := func(name, text string) string {
		path := filepath.Join(home, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	contexts := func(active string) string {
		return fmt.Sprintf("\ufeffactive_context = %q\r\n[[contexts]]\r\nname = \"old\"\r\ntoken = \"other\"\r\n[[contexts]]\r\nname = \"work\"\r\ntoken = %q\r\n", active, token)
	}
	write(".config/hcloud/cli.toml", contexts("work"))
	type env = map[string]string
	for name, c := range map[string]struct {
		env  env
		says string
	}{
		"variable with white space": {env{"HCLOUD_TOKEN": " " + token + "\r\n", "HCLOUD_TOKEN_FILE": "unread"}, ""},
		"file from PowerShell":      {env{"HCLOUD_TOKEN": "", "HCLOUD_TOKEN_FILE": write("wide", "\xff\xfe"+strings.Join(strings.Split(token+"\r\n", ""), "\x00")+"\x00")}, ""},
		"file with a BOM":           {env{"HCLOUD_TOKEN": "", "HCLOUD_TOKEN_FILE": write("token", "\ufeff"+token+"\r\n")}, ""},
		"active context":            {env{"HOME": home}, ""},
		"chosen context":            {env{"HCLOUD_CONFIG": write("other.toml", contexts("old")), "HCLOUD_CONTEXT": "work"}, ""},
		"trailing quote":            {env{"HCLOUD_TOKEN": token + `"`}, `HCLOUD_TOKEN ends with a stray double quote (")`},
		"leading quote":             {env{"HCLOUD_TOKEN": "'" + token + "'"}, "starts with a stray single quote"},
		"two lines":                 {env{"HCLOUD_TOKEN": token + "\n" + token}, "position 65, a stray line break"},
		"token given as the file":   {env{"HCLOUD_TOKEN_FILE": token}, "cannot read the file"},
		"folder given as the file":  {env{"HCLOUD_TOKEN_FILE": home}, "cannot read the file"},
		"empty file":                {env{"HCLOUD_TOKEN_FILE": write("empty", "\n")}, "holds no Hetzner token"},
		"unknown context":           {env{"HOME": home, "HCLOUD_CONTEXT": "play"}, `no context "play"`},
		"broken configuration":      {env{"HCLOUD_CONFIG": write("broken.toml", "\ntoken = "+token)}, "malformed at line 2"},
		"nothing":                   {env{"HOME": t.TempDir()}, "no Hetzner token"},
	} {
		got, err := hetznerapi.FindToken(func(key string) string { return c.env[key] })
		switch shown := fmt.Sprint(err, finding.In(err)); {
		case c.says == "" && got != token:
			t.Errorf("%s: got %q, %v", name, got, err)
		case c.says != "" && (len(finding.In(err)) != 1 || !strings.Contains(shown, c.says) || strings.Contains(shown, token[:8])):
			t.Errorf("%s: got %s, want %q and no token", name, shown, c.says)
		}
	}
}
