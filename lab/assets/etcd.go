package assets

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Kubernetes 1.34 wants etcd 3.6, which neither Debian 12 nor conda-forge has.
const etcdVersion = "v3.6.17"

// Etcd returns a folder with etcd and etcdutl, built from their Go modules.
func (c Cache) Etcd(ctx context.Context) (string, error) {
	return c.Ensure(ctx, "etcd-"+etcdVersion, "etcd "+etcdVersion, func(dir string) error {
		if _, err := exec.LookPath("go"); err != nil {
			return fmt.Errorf("etcd is built from source, so install Go: %w", err)
		}
		// A module of its own keeps etcd's dependencies out of ours.
		module := filepath.Join(dir, "module")
		if err := os.Mkdir(module, 0o755); err != nil {
			return err
		}
		const server, utl = "go.etcd.io/etcd/server/v3", "go.etcd.io/etcd/etcdutl/v3"
		for _, args := range [][]string{
			{"mod", "init", "etcdbuild"},
			{"get", server + "@" + etcdVersion, utl + "@" + etcdVersion},
			{"build", "-ldflags=-s -w", "-o", filepath.Join(dir, "etcd"), server},
			{"build", "-ldflags=-s -w", "-o", filepath.Join(dir, "etcdutl"), utl},
		} {
			cmd := exec.CommandContext(ctx, "go", args...)
			cmd.Dir = module
			cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOFLAGS=-trimpath -buildvcs=false")
			if err := Run(cmd); err != nil {
				return err
			}
		}
		return os.RemoveAll(module)
	})
}
