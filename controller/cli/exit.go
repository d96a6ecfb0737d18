package cli

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// exit is an exit status. As an error, it ends a command that has already said all that there is to say.
type exit int

const (
	exitDone    exit = 0
	exitFailed  exit = 1
	exitRefused exit = 2
	exitChanges exit = 3
)

func (e exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// refusal is an error in the input, the token or the usage, found before anything was changed.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// refuse makes an error exit with status 2. It passes nil on.
func refuse(err error) error {
	if err == nil {
		return nil
	}
	return refusal{err}
}

// explain turns any error into findings.
func explain(ctx context.Context, err error) finding.List {
	if ctx.Err() != nil {
		return finding.List{finding.Interrupted.Newf("hkctl was interrupted")}
	}
	if found := finding.In(err); len(found) > 0 {
		return found
	}
	return finding.List{finding.CommandFailed.Newf("%s", status.Convert(err).Message())}
}

func exitOf(err error) exit {
	if _, refused := errors.AsType[refusal](err); refused {
		return exitRefused
	}
	return exitFailed
}

// finish reports a command's error, and returns the exit status.
func (a *app) finish(ctx context.Context, err error) int {
	if err == nil {
		return int(exitDone)
	}
	if said, ok := errors.AsType[exit](err); ok {
		return int(said)
	}
	a.fail(explain(ctx, err))
	return int(exitOf(err))
}

// fail prints the findings that end a command.
func (a *app) fail(findings finding.List) {
	if a.json() {
		a.out.JSON(documentOf(findings))
	}
	if a.format == formatMarkdown && a.started {
		a.out.MarkdownFailure(findings)
	}
	if !a.json() || a.out.Err() != nil {
		a.log.Findings(findings)
	}
}

func refuseBadToken(err error) error {
	if found := finding.In(err); found.Has(finding.TokenRejected) || found.Has(finding.TokenReadOnly) {
		return refuse(err)
	}
	return err
}

// refuseUnlessOutage is refuse for an error from a read, which may be nobody's mistake.
func refuseUnlessOutage(err error) error {
	if found := finding.In(err); len(found) == 0 || found.Has(finding.HetznerUnavailable) || found.Has(finding.RateLimitExhausted) {
		return err
	}
	return refuse(err)
}
