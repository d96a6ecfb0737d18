package sim

import (
	"bufio"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/ulikunitz/xz"

	"github.com/hkctl/hkctl/agent/host/memhost"
	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	installUnit    = "hk-install.service"
	connectTimeout = 3 * time.Second
	stallTimeout   = 30 * time.Second
	downloadRetry  = 500 * time.Millisecond
)

// runInstaller does what the Python script in a stock image's user data does.
func (g *guest) runInstaller(ctx context.Context, p *memhost.Process) int {
	var text string
	g.locked(func() { text = g.spec.UserData })
	data, err := cloudinit.Parse(text)
	if err == nil && data.AwaitsUpload() {
		err = g.receivePrograms(ctx, p, data)
	} else if err == nil {
		err = g.downloadAgent(ctx, p, data.Join)
	}
	if err != nil {
		p.Log(err.Error())
		return 1
	}
	unit, _ := g.host.ReadFile(layout.UnitDir + "/" + installUnit) // It is running, so it has a file.
	for line := range strings.Lines(string(unit)) {
		if command, ok := strings.CutPrefix(line, "ExecStartPost="); ok {
			g.runLogged(ctx, installUnit, strings.Fields(command))
		}
	}
	return 0
}

func programPath(name string) string { return path.Join(path.Dir(layout.AgentBinary), name) }

// fetchAgent asks one controller for the agent.
func (g *guest) fetchAgent(ctx context.Context, ca, controller string) ([]byte, error) {
	config, err := identity.ClientTLS([]byte(ca), nil)
	if err != nil {
		return nil, err
	}
	config.NextProtos = []string{"http/1.1"}
	client := &http.Client{Timeout: stallTimeout, Transport: &http.Transport{
		TLSClientConfig: config, DisableKeepAlives: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, connectTimeout)
			defer cancel()
			return g.dialController(ctx, address)
		},
	}}
	return download(ctx, client, "https://"+controller+cloudinit.ProgramsPath+layout.AgentProgram+"/"+string(g.arch))
}

func (g *guest) downloadAgent(ctx context.Context, p *memhost.Process, join layout.Join) error {
	for {
		for _, address := range join.Controllers {
			binary, err := g.fetchAgent(ctx, join.CA, address)
			if err == nil {
				g.host.WriteFile(layout.AgentBinary, binary, 0o755)
				return nil
			}
			p.Log(fmt.Sprintf("no hk-agent from %s yet: %v", address, err))
		}
		if !broadcast.Sleep(ctx, downloadRetry) {
			return ctx.Err()
		}
	}
}

func download(ctx context.Context, client *http.Client, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	return io.ReadAll(response.Body)
}

func (g *guest) receivePrograms(ctx context.Context, p *memhost.Process, data cloudinit.UserData) error {
	pair, err := tls.X509KeyPair([]byte(data.Claim.Certificate), []byte(data.Claim.Key))
	clients := x509.NewCertPool()
	if err != nil || !clients.AppendCertsFromPEM([]byte(data.Claim.CA)) {
		return errors.Join(errors.New("the claim's certificates are not valid"), err)
	}
	listener, err := g.net.Listen(uint16(cloudinit.UploadPort(data.Stock)))
	if err != nil {
		return err
	}
	u := &upload{host: g.host, done: make(chan struct{}), pins: map[string]string{layout.AgentProgram: data.Pins.Agent, layout.ControllerProgram: data.Pins.Controller}}
	server := &http.Server{Handler: u, ReadHeaderTimeout: stallTimeout, ErrorLog: log.New(p, "", 0)}
	server.SetKeepAlivesEnabled(false)
	var serving sync.WaitGroup
	defer serving.Wait()
	defer server.Close()
	serving.Go(func() {
		_ = server.Serve(tls.NewListener(listener, &tls.Config{ // It only fails by being closed.
			MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"},
			ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: clients,
		}))
	})
	p.Log(fmt.Sprint("waiting for hkctl on port ", cloudinit.UploadPort(data.Stock)))
	if len(u.lacking()) > 0 {
		select {
		case <-u.done:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// upload takes a first server's two programs.
type upload struct {
	host   *memhost.Machine
	pins   map[string]string
	finish sync.Once
	done   chan struct{}
}

func sum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func decompress(body io.Reader) ([]byte, error) {
	program, err := xz.ReaderConfig{DictCap: 4 << 10}.NewReader(bufio.NewReader(body)) // The stream asks for as much as it needs.
	if err != nil {
		return nil, err
	}
	return io.ReadAll(program)
}

func (u *upload) lacking() map[string]string {
	lacking := map[string]string{}
	for name, pin := range u.pins {
		if data, err := u.host.ReadFile(programPath(name)); err != nil || sum(data) != pin {
			lacking[name] = pin
		}
	}
	return lacking
}

func (u *upload) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodGet {
		_ = json.NewEncoder(w).Encode(u.lacking()) // The client sees a failure.
		return
	}
	name := strings.TrimPrefix(r.URL.Path, cloudinit.ProgramsPath)
	data, err := decompress(r.Body)
	switch {
	case r.Method != http.MethodPut || u.pins[name] == "":
		http.Error(w, "no such program", http.StatusNotFound)
	case r.ContentLength <= 0:
		http.Error(w, "a program's length is required", http.StatusLengthRequired)
	case err != nil || sum(data) != u.pins[name]:
		http.Error(w, "its SHA-256 is "+sum(data)+", not "+u.pins[name], http.StatusUnprocessableEntity)
	default:
		u.host.WriteFile(programPath(name), data, 0o755)
		w.WriteHeader(http.StatusNoContent)
		_ = http.NewResponseController(w).Flush() // The listener is about to close.
		if len(u.lacking()) == 0 {
			u.finish.Do(func() { close(u.done) })
		}
	}
}
