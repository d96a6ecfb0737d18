//go:build linux

package node

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
)

// Socket is containerd's address.
const Socket = "/run/k3s/containerd/containerd.sock"

// containerdConfig ignores pause-image, since the lab has no registry. Root in
// a lab machine may not lower an OOM score, hence restrict_oom_score_adj.
const containerdConfig = `version = 2
root = %q
state = "/run/k3s/containerd"
[grpc]
  address = %q
[plugins."io.containerd.internal.v1.opt"]
  path = %[1]q
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:lab"
  stream_server_address = "127.0.0.1"
  stream_server_port = "10010"
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = "/usr/lib/cni"
    conf_dir = %[3]q
`

func (n *Node) cniDir() string { return filepath.Join(n.dir, "etc/cni/net.d") }

// StartRuntime starts containerd and loads the images. Its shims, and so the
// pods, outlive it.
func (n *Node) StartRuntime(ctx context.Context) error {
	root, file := filepath.Join(n.dir, "containerd"), filepath.Join(n.dir, "etc/containerd/config.toml")
	for _, dir := range []string{root, n.cniDir()} {
		if err := os.MkdirAll(dir, 0o711); err != nil {
			return err
		}
	}
	if err := pki.WriteFile(file, fmt.Appendf(nil, containerdConfig, root, Socket, n.cniDir())); err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(root, "containerd.log"))
	if err != nil {
		return err
	}
	proc.Infof("Logging containerd to %s", log.Name())
	n.group.Go(func() error {
		defer log.Close()
		return proc.Run(ctx, "containerd", []string{"-c", file}, func(line string) { fmt.Fprintln(log, line) })
	})
	n.group.Go(func() error {
		err := proc.Until(ctx, 100*time.Millisecond, proc.WaitingFor("containerd startup"), func() error {
			conn, err := net.Dial("unix", Socket)
			if err == nil {
				conn.Close()
			}
			return err
		})
		if err != nil {
			return err
		}
		proc.Infof("containerd is now running")
		n.importImages(ctx)
		close(n.runtimeReady)
		return nil
	})
	return nil
}

func (n *Node) importImages(ctx context.Context) {
	for _, dir := range []string{"/opt/lab/images", filepath.Join(n.dir, "images")} {
		entries, _ := os.ReadDir(dir) // Either folder may be absent.
		for _, entry := range entries {
			if archive := filepath.Join(dir, entry.Name()); filepath.Ext(archive) == ".tar" {
				// Unpacking waits for the first pod that needs the image.
				err := proc.Command(ctx, "ctr", "-a", Socket, "-n", "k8s.io", "images", "import", "--no-unpack", archive)
				proc.Warn("Error encountered while importing "+archive, err)
			}
		}
	}
}
