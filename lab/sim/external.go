package sim

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent"
	"github.com/hkctl/hkctl/agent/host"
	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/proto/layout"
)

// awaitBoot reports whether the machine runs. Nobody can log in to an external machine too early, so it waits for one that is booting.
func (g *guest) awaitBoot(ctx context.Context) bool {
	var this *boot
	g.locked(func() {
		if g.spec.External {
			this = g.boot
		}
	})
	if this != nil {
		select {
		case <-this.networked:
		case <-this.ctx.Done():
		case <-ctx.Done():
		}
	}
	return g.host.Running()
}

// shell is sh on an external machine. It carries out an invitation's command; any other script succeeds without effect.
func (g *guest) shell(ctx context.Context, c host.Command) int {
	script := strings.Join(c.Argv[1:], " ")
	if !slices.ContainsFunc(c.Argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") }) {
		typed, _ := io.ReadAll(c.Stdin) // A shell runs what it has got.
		script = string(typed)
	}
	invitation, found := cloudinit.FindInvitation(script)
	if !found {
		return 0
	}
	return g.runCommand(ctx, c, func(ctx context.Context) error { return g.join(ctx, invitation, c.Stdout) })
}

// join does what an invitation's script does.
func (g *guest) join(ctx context.Context, i cloudinit.Invitation, out io.Writer) error {
	var failures []error
	for _, address := range i.Controllers {
		binary, err := g.fetchAgent(ctx, i.CA, address)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		if sum(binary) != i.Agents[string(g.arch)] {
			return errors.New("the agent's SHA-256 is not the invitation's; if the cluster was updated since, invite again")
		}
		invitation := agent.Invitation{Controllers: i.Controllers, CA: i.CA, Token: i.Token, Arch: string(g.arch), Program: binary}
		return agent.Join(ctx, g.agentOptions(), invitation, out)
	}
	return fmt.Errorf("no controller gave the agent: %w", errors.Join(failures...))
}

// agentCommand is hk-agent, run by hand.
func (g *guest) agentCommand(ctx context.Context, c host.Command) int {
	return g.runCommand(ctx, c, func(ctx context.Context) error {
		if !g.host.Exists(layout.AgentBinary) {
			return errors.New("command not found")
		}
		if !slices.Equal(c.Argv[1:], []string{"leave"}) {
			return errors.New("a sim machine knows only: hk-agent leave")
		}
		defer g.meddle()()
		return agent.Leave(ctx, g.agentOptions(), c.Stdout)
	})
}

// runCommand ends a command with the boot, and returns its exit status.
func (g *guest) runCommand(ctx context.Context, c host.Command, run func(context.Context) error) int {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var this *boot
	g.locked(func() { this = g.boot })
	defer context.AfterFunc(this.ctx, cancel)()
	if err := run(ctx); err != nil {
		fmt.Fprintf(c.Stderr, "%s: %v\n", layout.AgentProgram, err)
		return 1
	}
	return 0
}
