package sim

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/agent/host"
)

const (
	transactionalUpdate = "/usr/sbin/transactional-update"
	rebootFlag          = "/run/reboot-needed"
)

// transactionalUpdate has nothing to install, unless a bad update waits. What it does shows from the next boot.
func (g *guest) transactionalUpdate(_ context.Context, _ host.Command, words []string) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case slices.Contains(words, "rollback"):
		g.nextSnapshot = g.host.EnableSELinux
	case g.faults.badUpdate:
		g.nextSnapshot, g.faults.badUpdate = g.host.RemoveK3sPolicy, false
	default:
		return nil
	}
	g.host.WriteFile(rebootFlag, []byte("reboot\n"), 0o644)
	return nil
}

// switchSnapshot boots into what transactionalUpdate left. The caller holds g.mu.
func (g *guest) switchSnapshot() {
	if g.nextSnapshot != nil {
		g.nextSnapshot()
		g.nextSnapshot = nil
	}
}
