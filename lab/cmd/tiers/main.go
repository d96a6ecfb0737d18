// Command tiers sets up what each tier of tests needs, and prints which tiers this machine can run.
// With HKCTL_REQUIRE_TIERS set, it fails if there is one that it cannot.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/lab/selinux"
	"github.com/hkctl/hkctl/lab/systemd"
)

type tier struct {
	name      string
	available func() error
	prepare   func(ctx context.Context, progress io.Writer) error
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, os.Getenv("HKCTL_REQUIRE_TIERS") != "")
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "tiers:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, required bool) error {
	fmt.Println("unit tests and sim machines: run here")
	var preparing errgroup.Group
	var missing error
	for _, t := range []tier{
		{"systemd machines", systemd.Available, systemd.Prepare},
		{"the SELinux guest", selinux.Available, selinux.Prepare},
	} {
		if err := t.available(); err != nil {
			fmt.Printf("%s: NOT RUN here: %v\n", t.name, err)
			if required {
				missing = errors.Join(missing, fmt.Errorf("%s: %w", t.name, err))
			}
			continue
		}
		fmt.Printf("%s: run here\n", t.name)
		preparing.Go(func() error { return t.prepare(ctx, os.Stderr) })
	}
	fmt.Println("live, at Hetzner: NOT RUN: it costs money; see make test-live")
	return errors.Join(missing, preparing.Wait())
}
