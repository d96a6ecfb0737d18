package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/install"
	"github.com/hkctl/hkctl/agent/internal/link"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/proto/layout"
)

// Invitation is what a machine that hkctl did not make joins with.
type Invitation struct {
	// Controllers are host:port, in the order to try them.
	Controllers []string
	// CA is the cluster's CA certificate in PEM.
	CA    string
	Token string
	// Program is the agent's own binary, and Arch what it was built for, under its Go name.
	Program []byte
	Arch    string
}

// Join checks the machine and the invitation, enrols, and installs the agent. A refusal leaves the
// machine as it was. A join that was cut short can be run again with the same invitation.
func Join(ctx context.Context, options Options, invitation Invitation, out io.Writer) error {
	machine := install.On(ctx, options.Host)
	if err := machine.Check(ctx); err != nil {
		return fmt.Errorf("this machine cannot join, and nothing was changed:\n%w", err)
	}
	join := layout.Join{Format: layout.Format{Version: layout.BootFormat}, Controllers: invitation.Controllers, CA: invitation.CA, Token: invitation.Token}
	store := state.Open(options.StateDir)
	connection := &link.Link{Host: options.Host, Store: store, Log: slog.New(slog.DiscardHandler), Dial: options.Dial}
	applicant := connection.Applicant(join, machine.Facts(invitation.Arch))

	// A key is left by an earlier try, which may have used the invitation up.
	resumed, joined := store.HasKey(), "the cluster"
	if !resumed {
		invited, err := applicant.Check(ctx)
		if err != nil {
			return fmt.Errorf("%w; nothing was changed", err)
		}
		joined = fmt.Sprintf("the cluster %s as %s, in the pool %s", invited.GetCluster(), invited.GetNode(), invited.GetPool())
	}
	if err := applicant.Enrol(ctx); err != nil {
		if _, refused := errors.AsType[link.Refusal](err); refused && !resumed {
			return errors.Join(fmt.Errorf("%w; nothing was changed", err), store.Erase())
		}
		return err
	}
	join.Token, join.Invited = "", true
	if err := machine.Install(ctx, invitation.Program, join); err != nil {
		return fmt.Errorf("install the agent: %w; mend that, and run the same command again", err)
	}
	next := "hkctl status shows its progress."
	if !machine.Booted {
		next = "This system is not running yet, so the agent starts at its next boot."
	}
	fmt.Fprintf(out, "This machine has joined %s.\n%s\n", fault.Text(joined), next)
	return nil
}
