package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) execCommand() *cobra.Command {
	var tty bool
	cmd := &cobra.Command{
		Use:   "exec NODE [-- COMMAND...]",
		Short: "Run a command on a node, or open a shell",
		Long: `Run a command on a node as root, through its agent, and exit as the command did. With no command, open a shell.
The command runs directly, not in a shell. The cluster's events record who ran what.

Only a shell, or a command with --tty, may control your terminal. Otherwise control characters are spelled out
on a terminal, and passed on unchanged to a pipe or a file.`,
		Example: "  hkctl exec prod-cp-1 -- df -h /var\n  hkctl exec prod-cp-1 --tty -- top\n  hkctl exec prod-general-1",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); len(args) == 0 || dash == 0 || dash > 1 {
				return errors.New("name one node, then --, then the command")
			}
			return nil
		},
		ValidArgsFunction: a.completeNode,
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			start := &hkctlv1.ExecStart{Argv: args[1:]}
			if tty || len(start.GetArgv()) == 0 {
				return a.execOnTerminal(ctx, s, args[0], start)
			}
			return a.execPlain(ctx, s, args[0], start)
		}),
	}
	cmd.Flags().BoolVarP(&tty, "tty", "t", false, "run the command on a terminal")
	return cmd
}

func (a *app) execPlain(ctx context.Context, s *session, node string, start *hkctlv1.ExecStart) error {
	run := remoteRun{node: node, start: start, stdin: a.env.Stdin, stdout: a.out.Stream(), stderr: a.log.Stream()}
	var stdout, stderr strings.Builder
	if a.json() {
		run.stdout, run.stderr = &stdout, &stderr
	}
	status, err := run.on(ctx, s)
	if err != nil {
		return err
	}
	if a.json() {
		a.out.JSON(struct {
			ExitStatus exit   `json:"exit_status"`
			Stdout     string `json:"stdout"`
			Stderr     string `json:"stderr"`
		}{status, stdout.String(), stderr.String()})
	}
	return status
}

func (a *app) execOnTerminal(ctx context.Context, s *session, node string, start *hkctlv1.ExecStart) error {
	fd, ok := display.Terminal(a.env.Stdin)
	if !ok || a.json() {
		return refuse(finding.Usage.Errorf("a shell or --tty needs a terminal and text output; give a command, as in `hkctl exec %s -- uptime`", node))
	}
	// Before raw mode, in which Ctrl-C would not end the search.
	if _, err := s.Connect(ctx); err != nil {
		return err
	}
	size := func() *hkctlv1.TerminalSize {
		columns, rows, _ := term.GetSize(fd)
		return &hkctlv1.TerminalSize{Columns: uint32(max(columns, 0)), Rows: uint32(max(rows, 0))}
	}
	start.Terminal, start.Term = size(), a.getenv("TERM")
	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	defer signal.Stop(resized)

	before, err := term.MakeRaw(fd)
	if err != nil {
		return fmt.Errorf("set up the terminal: %w", err)
	}
	defer func() { _ = term.Restore(fd, before) }()
	status, err := remoteRun{node: node, start: start, stdin: a.env.Stdin, stdout: a.env.Stdout, stderr: a.env.Stderr, resized: resized, size: size}.on(ctx, s)
	if err != nil {
		return err
	}
	return status
}

// remoteRun is one command on a node.
type remoteRun struct {
	node           string
	start          *hkctlv1.ExecStart
	stdin          io.Reader
	stdout, stderr io.Writer
	// resized is nil without a terminal.
	resized <-chan os.Signal
	size    func() *hkctlv1.TerminalSize
}

func (r remoteRun) on(ctx context.Context, s *session) (exit, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.Exec(ctx)
	if err != nil {
		return 0, err
	}
	// When a Send fails, Recv has the reason.
	if stream.Send(&hkctlv1.ExecRequest{Node: r.node, Start: r.start}) == nil {
		go r.sendInput(ctx, stream)
	}
	err = client.Receive(stream, func(reply *hkctlv1.ExecResponse) error {
		output := reply.GetOutput()
		_, errOut := r.stdout.Write(output.GetStdout())
		_, errErr := r.stderr.Write(output.GetStderr())
		if output != nil && output.ExitStatus != nil {
			return exit(output.GetExitStatus())
		}
		return errors.Join(errOut, errErr)
	})
	if status, ok := errors.AsType[exit](err); ok {
		return status, nil
	} else if err == nil {
		err = fmt.Errorf("%s went away before the command ended", r.node)
	}
	return 0, err
}

func (r remoteRun) sendInput(ctx context.Context, stream hkctlv1.ClusterService_ExecClient) {
	typed := make(chan *hkctlv1.ExecInput)
	go func() { // A read of standard input cannot be cancelled; it ends with the process.
		for closed := false; !closed; {
			chunk := make([]byte, 32<<10)
			n, err := r.stdin.Read(chunk)
			closed = err != nil
			select {
			case typed <- &hkctlv1.ExecInput{Stdin: chunk[:n], CloseStdin: closed}:
			case <-ctx.Done():
				return
			}
		}
	}()
	for {
		var input *hkctlv1.ExecInput
		select {
		case input = <-typed:
		case <-r.resized:
			input = &hkctlv1.ExecInput{Resize: r.size()}
		case <-ctx.Done():
			return
		}
		if stream.Send(&hkctlv1.ExecRequest{Input: input}) != nil {
			return
		}
	}
}
