package cloudinit

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/proto/identity"
)

// issueValid is issue for curl, which checks dates.
func issueValid(name string, issuer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour)}
	if issuer == nil {
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func sampleInvitation(ca *tls.Certificate) Invitation {
	return Invitation{
		Controllers: []string{"192.0.2.1:7443", "192.0.2.2:7443", "[2001:db8::1]:7443"}, CA: pemOf("CERTIFICATE", ca.Leaf.Raw),
		Token: strings.Repeat("t", 64), Agents: map[string]string{"amd64": strings.Repeat("a", 64), "arm64": strings.Repeat("b", 64)},
	}
}

func TestCommandFitsATerminalAndCloudConfig(t *testing.T) {
	invitation := sampleInvitation(issueValid("hkctl "+strings.Repeat("c", 32), nil))
	command := must(invitation.Command())
	var config struct{ Runcmd []string }
	if err := yaml.Unmarshal([]byte("runcmd:\n  - "+command+"\n"), &config); err != nil || !slices.Equal(config.Runcmd, []string{command}) {
		t.Errorf("pasted into runcmd, it reads as %q: %v", config.Runcmd, err)
	}
	if got, _ := FindInvitation(command); !cmp.Equal(got, invitation) {
		t.Errorf("it reads back as %s", cmp.Diff(invitation, got))
	}
	t.Logf("%d characters", len(command))
	invitation.Controllers = slices.Repeat(invitation.Controllers, 100)
	if command := must(invitation.Command()); len(command) > maxCommand {
		t.Errorf("with many controllers it has %d characters", len(command))
	}
}

func TestCommandTakesNoTextThatAShellWouldRun(t *testing.T) {
	for want, spoil := range map[string]func(*Invitation){
		"not an IP address": func(i *Invitation) { i.Controllers[0] = "a';date;':7443" },
		"join token":        func(i *Invitation) { i.Token = "a'b" },
		"no SHA-256":        func(i *Invitation) { i.Agents["amd64"] = "'" },
		"no agent":          func(i *Invitation) { i.Agents = nil },
	} {
		invitation := sampleInvitation(issueValid("ca", nil))
		spoil(&invitation)
		if _, err := invitation.Command(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestScriptRunsOnlyThePinnedAgentOfItsOwnCluster(t *testing.T) {
	for _, tool := range []string{"curl", "sha256sum"} {
		if _, err := exec.LookPath(tool); err != nil {
			t.Skipf("%s is not installed", tool)
		}
	}
	const agent = "#!/bin/sh\necho \"agent ran with the arguments $* and the input $(cat)\"\n"
	serve := func(ca *tls.Certificate, program string) string {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != ProgramsPath+"hk-agent/arm64" {
				t.Errorf("asked for %s", r.URL.Path)
			}
			fmt.Fprint(w, program)
		}))
		server.TLS = &tls.Config{Certificates: []tls.Certificate{*issueValid(identity.ControllerName, ca)}}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	ca := issueValid("ca", nil)
	own, updated, stranger := serve(ca, agent), serve(ca, agent+"# newer\n"), serve(issueValid("other ca", nil), agent)
	for _, c := range []struct {
		controllers        []string
		user, system, want string
	}{
		{[]string{stranger, own}, "0", "Linux aarch64", stranger + " " + own + " and the input secret\n"},
		{[]string{stranger}, "0", "Linux aarch64", "no controller gave the agent"},
		{[]string{updated}, "0", "Linux aarch64", "SHA-256 is not the invitation's"},
		{[]string{own}, "1000", "Linux aarch64", "as root"},
		{[]string{own}, "0", "Linux riscv64", "this machine is Linux riscv64"},
		{[]string{own}, "0", "Linux x86_64", "no agent for amd64"},
	} {
		tools, folder := t.TempDir(), t.TempDir()
		for name, says := range map[string]string{"id": c.user, "uname": c.system, "sleep": ""} {
			if err := os.WriteFile(filepath.Join(tools, name), []byte("#!/bin/sh\necho "+says+"\n"), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		invitation := Invitation{
			Controllers: c.controllers, CA: pemOf("CERTIFICATE", ca.Leaf.Raw), Token: "secret",
			Agents: map[string]string{"arm64": fmt.Sprintf("%x", sha256.Sum256([]byte(agent)))},
		}
		shell := exec.CommandContext(t.Context(), "sh")
		shell.Stdin, shell.Env = strings.NewReader(invitation.script(folder)), []string{"PATH=" + tools + ":" + os.Getenv("PATH")}
		output, err := shell.CombinedOutput()
		joins := len(c.controllers) > 1
		if !strings.Contains(string(output), c.want) || joins != (err == nil) || joins != strings.Contains(string(output), "agent ran") || strings.Count(string(output), "secret") > 1 {
			t.Errorf("want %q; got %v:\n%s", c.want, err, output)
		}
		if left := must(os.ReadDir(folder)); len(left) > 0 {
			t.Errorf("after %q, it left %v", c.want, left)
		}
	}
}
