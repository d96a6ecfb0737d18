package chaos

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/cli"
	"github.com/hkctl/hkctl/lab/scenarios"
)

var errCrashed = errors.New("crashed")

// hangsAfter is beyond any timeout that a run gives hkctl, with hkctl's own waits before and after it.
const hangsAfter = 20 * time.Minute

// outcome is how a run of hkctl went.
type outcome struct {
	scenarios.Status
	exit           int
	crashed        bool
	stdout, stderr string
}

func (o outcome) ok() bool { return o.exit == 0 && !o.crashed }

// process is the network of one run of hkctl, which ends when that crashes.
type process struct {
	*run
	life context.Context
	kill func()
}

func (p process) RoundTrip(request *http.Request) (response *http.Response, err error) {
	send := func() (err error) {
		response, err = p.transport.RoundTrip(request) //nolint:bodyclose // By the caller, or below.
		return err
	}
	switch {
	case p.life.Err() != nil:
		return nil, errCrashed
	case request.Method == http.MethodGet:
		err = send()
	default:
		err = p.cross(hkctlToHetzner, request.Method+" "+request.URL.Path, p.kill, func() error {
			p.seeRequest("hkctl", request)
			return send()
		})
	}
	if err != nil && response != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, err
}

func (p process) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if p.life.Err() != nil {
		return nil, errCrashed
	}
	conn, err := p.Dial(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return connection{conn, p}, nil
}

type connection struct {
	net.Conn
	process process
}

func (c connection) Write(data []byte) (n int, err error) {
	// A dead process's sockets close. Until gRPC reads that, it retries without a pause, and virtual time stands still.
	defer func() {
		if errors.Is(err, errCrashed) {
			c.Close()
		}
	}()
	if c.process.life.Err() != nil {
		return 0, errCrashed
	}
	err = c.process.cross(hkctlToController, "a TLS record", c.process.kill, func() (err error) {
		n, err = c.Conn.Write(data)
		return err
	})
	return n, err
}

// hkctl runs a command with JSON output.
func (r *run) hkctl(args ...string) outcome {
	life, kill := context.WithCancel(r.t.Context())
	defer kill()
	ctx, cancel := context.WithTimeout(life, hangsAfter)
	defer cancel()
	p := process{r, life, kill}
	var stdout, stderr bytes.Buffer
	r.note("hkctl %s", strings.Join(args, " "))
	watched := r.Watch.Begin(r.Dir, args)
	exit := cli.Main(ctx, cli.Environment{
		Args: append(args, "-o", "json"), Stdout: &stdout, Stderr: io.MultiWriter(watched, &stderr), Dir: r.Dir, Dial: p.dial, Transport: p,
		LookupEnv: func(name string) (string, bool) { value := r.Getenv(name); return value, value != "" },
	})
	watched.End(exit)
	o := outcome{exit: exit, crashed: life.Err() != nil, stdout: stdout.String(), stderr: stderr.String()}
	r.seeText("the output of hkctl "+args[0], o.stdout+o.stderr)
	if o.crashed {
		return o
	}
	if ctx.Err() != nil {
		r.breach(everyWaitEnds, "hkctl %s still ran after %s:\n%s", args[0], hangsAfter, o.stderr)
	}
	// Logs are a stream of documents; the first will do.
	if err := json.NewDecoder(&stdout).Decode(&o.Status); err != nil && args[0] != "logs" {
		r.t.Errorf("hkctl %s printed no document: %v\n%s", args[0], err, o.stderr)
	}
	r.note("hkctl %s: exit status %d, revision %d", args[0], exit, o.Revision)
	for _, f := range o.Findings {
		r.note("    %s: %s %s", f.Code, f.Message, strings.Join(f.Evidence[:min(len(f.Evidence), 3)], " | "))
	}
	r.seeOutcome(args[0], o)
	return o
}
