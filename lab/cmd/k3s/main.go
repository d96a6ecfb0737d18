//go:build linux

// Command k3s is the lab's stand-in for k3s. It runs only on the lab's systemd machines.
package main

import (
	"os"

	"github.com/hkctl/hkctl/lab/k3s"
)

func main() { os.Exit(k3s.Main(os.Args)) }
