package cli

import (
	"bufio"
	"context"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
)

// interactive reports whether someone is there to answer a question.
func (a *app) interactive() bool {
	return display.IsTerminal(a.env.Stdin) && a.log.IsTerminal()
}

// confirm returns nil if --yes was given or the operator says yes, and a refusal otherwise.
func (a *app) confirm(ctx context.Context, yes bool, question string) error {
	if yes {
		return nil
	}
	if !a.interactive() {
		return refuse(finding.NotConfirmed.Errorf("there is no terminal on which to ask %q, and --yes was not given", question))
	}
	a.log.Prompt(question + " [y/N] ")
	answers := make(chan string, 1)
	go func() { // A read of the terminal cannot be cancelled; after an interrupt it ends with the process.
		line, _ := bufio.NewReader(a.env.Stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		a.log.Blank()
	}
	return refuse(finding.NotConfirmed.Errorf("the answer was not yes, so nothing was changed"))
}
