// Command hk-controller is the shipped one, Helm and client-go included, on a benchmark's sim machine.
package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/hkctl/hkctl/controller/daemon"
	"github.com/hkctl/hkctl/lab/bench/remote"
)

func main() {
	if err := remote.Run(daemon.Options(slog.New(slog.NewTextHandler(os.Stdout, nil)))); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
