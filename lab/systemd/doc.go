// Package systemd is the lab's realistic kind of machine: Linux namespaces that boot Debian's
// systemd and cloud-init, on a network shaped like Hetzner's that has no route out.
//
// A program that links this package starts itself again as each machine's first process; the
// package takes over during initialisation, so neither main nor TestMain has anything to do.
package systemd

import (
	"io"

	"github.com/hkctl/hkctl/lab/watch"
)

// Options says what to build machines from.
type Options struct {
	// Libexec holds linux-ARCH/hk-agent and hk-controller, which snapshots need, and
	// lab/k3s and lab/ccm, which clusters need. Each is read when first needed.
	Libexec string
	// Archives lists image archives that every machine gets beside the lab's own.
	Archives []string
	// RealK3s prepares the machines for a k3s release in place of the stand-in.
	RealK3s bool
	// Progress is told of slow, one-time set-up. It may be nil.
	Progress io.Writer
	// Watch is told what the agents and the controllers remove. It may be nil.
	Watch *watch.Watch
}
