// Command hkctl creates and runs k3s clusters on Hetzner Cloud without SSH.
package main

import (
	"context"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/hkctl/hkctl/controller/cli"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the program at once.
	// Only commands that upload programs need the path, and they say so if it is missing.
	executable, _ := os.Executable()
	os.Exit(cli.Main(ctx, cli.Environment{
		Args:       os.Args[1:],
		Stdin:      os.Stdin,
		Stdout:     os.Stdout,
		Stderr:     os.Stderr,
		LookupEnv:  os.LookupEnv,
		Executable: executable,
		Dial:       new(net.Dialer).DialContext,
		Transport:  http.DefaultTransport,
	}))
}
