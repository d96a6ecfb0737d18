//go:build !linux

package systemd

import (
	"context"
	"fmt"
	"io"
	"runtime"

	"github.com/hkctl/hkctl/lab/machine"
)

// Backend cannot be made on this system.
type Backend struct{ machine.Backend }

// Available says why this host cannot run systemd machines.
func Available() error { return fmt.Errorf("they need Linux, and this is %s", runtime.GOOS) }

// New always fails on this system.
func New(context.Context, Options) (*Backend, error) {
	return nil, fmt.Errorf("cannot run systemd machines: %w", Available())
}

// Prepare always fails on this system.
func Prepare(context.Context, io.Writer) error { return Available() }
