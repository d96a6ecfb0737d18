package bootstrap

import (
	"context"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// compressor prepares the first server's programs while that is created and boots.
type compressor struct {
	// results wait for a program, by its path.
	results map[string]func() ([]byte, error)
	cancels []context.CancelFunc
	running sync.WaitGroup
}

func (c *compressor) begin(ctx context.Context, dir libexec.Dir, arch hkctlv1.Arch) {
	for _, name := range []string{layout.AgentProgram, layout.ControllerProgram} {
		path := dir.Path(name, arch)
		if c.results[path] != nil {
			continue
		}
		ctx, cancel := context.WithCancel(ctx)
		result := sync.OnceValues(func() ([]byte, error) {
			data, err := libexec.Compress(ctx, path)
			if err != nil && ctx.Err() == nil {
				err = finding.ProgramsMissing.Errorf("%v", err)
			}
			return data, err
		})
		c.results[path], c.cancels = result, append(c.cancels, cancel)
		c.running.Go(func() { _, _ = result() }) // The upload asks again.
	}
}

func (c *compressor) stop() {
	for _, cancel := range c.cancels {
		cancel()
	}
	c.running.Wait()
}
