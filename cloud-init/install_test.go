package cloudinit

import (
	"bufio"
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ulikunitz/xz"

	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// issue makes a certificate for the name, or a CA if there is no issuer.
func issue(name string, issuer *tls.Certificate) *tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	// Not valid yet, as on a server whose clock is behind.
	template := &x509.Certificate{Subject: pkix.Name{CommonName: name}, DNSNames: []string{name}, NotBefore: time.Now().Add(time.Hour), NotAfter: time.Now().Add(2 * time.Hour)}
	if issuer == nil {
		template.IsCA, template.BasicConstraintsValid, template.KeyUsage = true, true, x509.KeyUsageCertSign
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der := must(x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey))
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: must(x509.ParseCertificate(der))}
}

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// machine is a folder with the installer's files, as cloud-init would write them.
type machine string

func newMachine(t *testing.T, u UserData) machine {
	dir := t.TempDir()
	for _, f := range u.files() {
		content := strings.Replace(f.Content, fmt.Sprintf(`"upload_port": %d`, layout.UploadPort), `"upload_port": 0`, 1)
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(f.Path)), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return machine(dir)
}

func (m machine) installer(t *testing.T) *exec.Cmd {
	return exec.CommandContext(t.Context(), python(t), "-I", "-u", string(m)+"/install.py", string(m), string(m)+"/bin", "127.0.0.1")
}

func (m machine) listen(t *testing.T) (cmd *exec.Cmd, address string) {
	cmd = m.installer(t)
	output := must(cmd.StdoutPipe())
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(output).ReadString('\n')
	port, ok := strings.CutPrefix(strings.TrimSpace(line), "waiting for hkctl on port ")
	if !ok {
		t.Fatalf("the installer said %q", line)
	}
	return cmd, "127.0.0.1:" + port
}

func (m machine) expect(t *testing.T, programs map[string]string) {
	t.Helper()
	if entries := must(os.ReadDir(string(m) + "/bin")); len(entries) != len(programs) {
		t.Errorf("installed %v, want %d files", entries, len(programs))
	}
	for name, want := range programs {
		path := filepath.Join(string(m), "bin", name)
		if got, _ := os.ReadFile(path); string(got) != want || must(os.Stat(path)).Mode() != 0o755 {
			t.Errorf("%s has %d bytes and the wrong content or mode", name, len(got))
		}
	}
}

func TestFirstServerTakesOnlyPinnedProgramsFromItsCluster(t *testing.T) {
	ca := issue("ca", nil)
	claim := issue(identity.ClaimName, nil)
	agent, controller := strings.Repeat("agent", 500_000), "controller"
	hash := func(s string) string { sum := sha256.Sum256([]byte(s)); return hex.EncodeToString(sum[:]) }
	m := newMachine(t, UserData{Stock: true, Pins: Pins{hash(agent), hash(controller)}, Claim: &layout.Claim{
		CA: pemOf("CERTIFICATE", ca.Leaf.Raw), Certificate: pemOf("CERTIFICATE", claim.Leaf.Raw),
		Key: pemOf("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(claim.PrivateKey))),
	}})
	as := func(certificate *tls.Certificate) *tls.Config {
		return &tls.Config{InsecureSkipVerify: true, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate, nil }}
	}
	operator := as(issue("operator", ca))
	cmd, address := m.listen(t)
	expect := func(config *tls.Config, method, name, body, want string) {
		t.Helper()
		client := http.Client{Transport: &http.Transport{TLSClientConfig: config}}
		got := "refused"
		if reply, err := client.Do(must(http.NewRequest(method, "https://"+address+ProgramsPath+name, strings.NewReader(body)))); err == nil {
			got = fmt.Sprintf("%d %s", reply.StatusCode, must(io.ReadAll(reply.Body)))
			reply.Body.Close()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s %s: got %q, want %q", method, name, got, want)
		}
	}

	compressed := func(parts ...string) string {
		var out strings.Builder
		for _, part := range parts {
			writer := must(xz.NewWriter(&out))
			must(io.WriteString(writer, part))
			must(0, writer.Close())
		}
		return out.String()
	}

	stalled := must(net.Dial("tcp", address))
	defer stalled.Close()
	expect(as(&tls.Certificate{}), "PUT", "hk-controller", controller, "refused")
	expect(as(issue("stranger", issue("other ca", nil))), "PUT", "hk-controller", controller, "refused")
	expect(operator, "PUT", "../install.py", "", "404")
	expect(operator, "PUT", "hk-controller", compressed("something else"), "422")
	expect(operator, "PUT", "hk-controller", controller, "422")
	expect(operator, "PUT", "hk-controller", compressed(controller)[:40], "422")
	broken := must(tls.Dial("tcp", address, operator))
	fmt.Fprintf(broken, "PUT /programs/hk-agent HTTP/1.1\r\nContent-Length: %d\r\n\r\n%s", len(agent), agent[:1000])
	broken.Close()
	expect(operator, "PUT", "hk-controller", compressed(controller), "204")

	_ = cmd.Process.Kill() // A power cut.
	_ = cmd.Wait()
	cmd, address = m.listen(t)
	expect(operator, "GET", "", "", `200 {"hk-agent": "`+hash(agent)+`"}`)
	expect(operator, "PUT", "hk-agent", compressed(agent[:1000], agent[1000:]), "204")
	if err := cmd.Wait(); err != nil {
		t.Errorf("with both programs the installer ended with %v", err)
	}
	m.expect(t, map[string]string{"hk-agent": agent, "hk-controller": controller})
}

func TestOtherServersDownloadFromTheirOwnControllerUntilItHasTheAgent(t *testing.T) {
	serve := func(certificate *tls.Certificate, handler http.HandlerFunc) string {
		server := httptest.NewUnstartedServer(handler)
		server.TLS = &tls.Config{Certificates: []tls.Certificate{*certificate}}
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		server.StartTLS()
		t.Cleanup(server.Close)
		return server.Listener.Addr().String()
	}
	ca, agent := issue("ca", nil), bytes.Repeat([]byte("agent"), 500_000)
	impostor := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "impostor") }
	var requests atomic.Int32
	controllers := []string{
		serve(issue(identity.ControllerName, issue("other ca", nil)), impostor),
		serve(issue("a-node", ca), impostor),
		serve(issue(identity.ControllerName, ca), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != ProgramsPath+"hk-agent/"+runtime.GOARCH {
				t.Errorf("asked for %s", r.URL.Path)
			}
			switch requests.Add(1) {
			case 1:
				w.WriteHeader(http.StatusServiceUnavailable)
			case 2:
				w.Header().Set("Content-Length", fmt.Sprint(len(agent)))
				_, _ = w.Write(agent[:1000])
			default:
				_, _ = w.Write(agent)
			}
		}),
	}
	m := newMachine(t, UserData{Stock: true, Join: layout.Join{Controllers: controllers, CA: pemOf("CERTIFICATE", ca.Leaf.Raw)}})
	if runtime.GOOS != "linux" {
		t.Skip("the installer knows only Linux's names for architectures")
	}
	if output, err := m.installer(t).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	m.expect(t, map[string]string{"hk-agent": string(agent)})
}
