package bench

import (
	"bytes"
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/cli"
	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
)

type countedConn struct {
	net.Conn
	sent *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	n, err := c.Conn.Write(data)
	c.sent.Add(int64(n))
	return n, err
}

// BenchmarkUpload counts all that hkctl sends to servers in a first apply on a stock image, with the shipped programs.
func BenchmarkUpload(b *testing.B) {
	_, libexec := scenarios.Installation(b, lab.Systemd)
	own, other, otherArch := "cx23", "cax11", "arm64"
	if runtime.GOARCH == "arm64" {
		own, other, otherArch = other, own, "amd64"
	}
	measure := func(row target, workers string) {
		l := labtest.Start(b, lab.Options{Delays: modelDelays})
		l.WriteFile("cluster.yaml", "version: 1\nname: bench\nos: ubuntu-24.04\n"+onlyCCM+
			"control_planes: [{name: cp, type: "+own+", location: fsn1, count: 1}]\nworkers: [{name: general, type: "+workers+", location: fsn1, count: 1}]\n")
		var sent atomic.Int64
		var output bytes.Buffer
		began := time.Now()
		status := cli.Main(b.Context(), cli.Environment{
			Args: []string{"apply", "--yes"}, Stdout: &output, Stderr: &output, Dir: l.Dir, Transport: l.Transport(),
			LookupEnv: func(name string) (string, bool) {
				if name == "HKCTL_LIBEXEC" {
					return libexec, true
				}
				return l.Getenv(name), l.Getenv(name) != ""
			},
			Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := l.Dial(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return countedConn{conn, &sent}, nil
			},
		})
		if status != 0 {
			b.Fatalf("exit status %d\n%s", status, &output)
		}
		row.record(float64(sent.Load())/1e6, "the apply took %.1f s, with the compression", time.Since(began).Seconds())
		must(b, l.Close())
	}
	for range b.N {
		measure(uploaded, own)
		if _, err := os.Stat(filepath.Join(libexec, "linux-"+otherArch)); err != nil {
			b.Logf("there are no programs for %s, so a mixed cluster is left out; `make build` makes them", otherArch)
			continue
		}
		measure(uploadedMixed, other)
	}
}
