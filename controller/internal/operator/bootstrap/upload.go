package bootstrap

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	"github.com/hkctl/hkctl/proto/layout"
)

// stallLimit ends an upload that has stopped moving. A slow one may take as long as it needs.
const stallLimit = 30 * time.Second

// upload gives a stock image's listener the programs that it lacks. Only an error with findings is final.
func (r *run) upload(ctx context.Context, address string, config *tls.Config, server *hetznerapi.Server) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(stallLimit, func() { cancel(errors.New("the upload stalled")) })
	defer watchdog.Stop()
	to := listener{
		url:    "https://" + address + cloudinit.ProgramsPath,
		client: &http.Client{Transport: &http.Transport{DialContext: r.dial, TLSClientConfig: config, DisableKeepAlives: true}},
	}
	lacking, err := to.missingPrograms(ctx)
	if err != nil {
		return err
	}
	for _, program := range []struct{ name, pin string }{{layout.AgentProgram, lacking.Agent}, {layout.ControllerProgram, lacking.Controller}} {
		if program.pin == "" {
			continue
		}
		if program.pin != libexec.SHA256(r.Programs, program.name, server.GetArch()) {
			return finding.FirstApplyChanged.Errorf("server %s accepts only the %s of the hkctl that created it, and this hkctl has another", server.Name, program.name)
		}
		r.Progress.Step("uploading %s to %s", program.name, server.Name)
		r.Progress.Detail("compressing it")
		watchdog.Stop()
		compressed, err := r.compressor.results[r.Libexec.Path(program.name, server.GetArch())]()
		if err != nil {
			return err
		}
		watchdog.Reset(stallLimit)
		err = to.put(ctx, program.name, compressed, func(sent int64) {
			watchdog.Reset(stallLimit)
			r.Progress.Detail("%d of %d MB", sent/1e6, len(compressed)/1e6)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// listener is the far end of cloudinit.ProgramsPath.
type listener struct {
	url    string
	client *http.Client
}

func (l listener) do(request *http.Request) ([]byte, error) {
	reply, err := l.client.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // Without the URL, which the caller names.
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(io.LimitReader(reply.Body, 4<<10))
	if err == nil && reply.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", reply.Status, body)
	}
	return body, err
}

func (l listener) missingPrograms(ctx context.Context) (pins cloudinit.Pins, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.url, nil)
	if err != nil {
		return pins, err
	}
	body, err := l.do(request)
	if err == nil {
		err = json.Unmarshal(body, &pins)
	}
	return pins, err
}

func (l listener) put(ctx context.Context, name string, compressed []byte, report func(sent int64)) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, l.url+name, &countingReader{from: bytes.NewReader(compressed), report: report})
	if err != nil {
		return err
	}
	request.ContentLength = int64(len(compressed))
	_, err = l.do(request)
	return err
}

type countingReader struct {
	from   io.Reader
	count  int64
	report func(int64)
}

func (c *countingReader) Read(into []byte) (int, error) {
	n, err := c.from.Read(into)
	c.count += int64(n)
	c.report(c.count)
	return n, err
}
