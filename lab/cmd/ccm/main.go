// Command ccm is the lab's stand-in for Hetzner's cloud controller manager. It runs as a pod.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/hkctl/hkctl/lab/ccm"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
	status := ccm.Main(ctx, os.Args[1:])
	stop()
	os.Exit(status)
}
