package calls

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Exit statuses as a shell gives them.
const (
	cannotRun     = 126
	noSuchCommand = 127
)

func (s Server) exec(ctx context.Context, a *answer, start *pb.ExecStart, input *input) error {
	if !s.ExecAllowed() {
		return errors.New("exec is switched off for this cluster")
	}
	command := host.Command{Argv: start.GetArgv(), Stdin: input, Stdout: output{a, false}, Stderr: output{a, true}}
	if len(command.Argv) == 0 {
		command.Argv = []string{"/bin/sh", "-l"}
		if _, err := s.Host.Files.Stat("/bin/bash"); err == nil {
			command.Argv[0] = "/bin/bash"
		}
	}
	if size := start.GetTerminal(); size != nil {
		command.Terminal = &host.Terminal{Size: sizeOf(size), Resizes: input.resizes}
	}
	if term := start.GetTerm(); term != "" {
		command.Env = []string{"TERM=" + term}
	}
	s.Log.Info("running an operator's command", "program", layout.CommandName(command.Argv[0]))
	status, err := s.Host.Commands.Run(ctx, command)
	if errors.Is(err, fs.ErrNotExist) {
		status = noSuchCommand
		fmt.Fprintf(command.Stderr, "%s: command not found\n", command.Argv[0])
	} else if err != nil {
		status = cannotRun
		fmt.Fprintln(command.Stderr, err)
	}
	return a.send(&pb.AnswerRequest{Output: &pb.ExecOutput{ExitStatus: new(int32(status))}})
}

func sizeOf(size *pb.TerminalSize) host.Size {
	return host.Size{Columns: uint16(min(size.GetColumns(), math.MaxUint16)), Rows: uint16(min(size.GetRows(), math.MaxUint16))}
}

type output struct {
	answer *answer
	stderr bool
}

const chunkLimit = 64 << 10

func (o output) Write(data []byte) (int, error) {
	for written := 0; written < len(data); written += chunkLimit {
		chunk := &pb.ExecOutput{Stdout: bytes.Clone(data[written:min(written+chunkLimit, len(data))])}
		if o.stderr {
			chunk.Stdout, chunk.Stderr = nil, chunk.GetStdout()
		}
		if err := o.answer.send(&pb.AnswerRequest{Output: chunk}); err != nil {
			return written, err
		}
	}
	return len(data), nil
}

// input is what the operator sends to a call. As a reader, it is standard input.
type input struct {
	chunks   chan []byte
	resizes  chan host.Size
	finished chan struct{}
	unread   []byte
}

func newInput() *input {
	return &input{chunks: make(chan []byte, 8), resizes: make(chan host.Size, 1), finished: make(chan struct{})}
}

func (in *input) Read(buffer []byte) (int, error) {
	if len(in.unread) == 0 {
		select {
		case in.unread = <-in.chunks:
		case <-in.finished:
		}
		if len(in.unread) == 0 {
			return 0, io.EOF
		}
	}
	n := copy(buffer, in.unread)
	in.unread = in.unread[n:]
	return n, nil
}

// receive returns when the controller ends the call.
func (in *input) receive(ctx context.Context, a *answer) {
	chunks := in.chunks
	defer func() {
		if chunks != nil {
			close(chunks)
		}
	}()
	for {
		response, err := a.stream.Recv()
		if err != nil {
			a.cancel() // Before standard input closes, or the command could take a cut input for a whole one.
			return
		}
		got := response.GetInput()
		if size := got.GetResize(); size != nil {
			select {
			case <-in.resizes: // Only the latest size matters.
			default:
			}
			in.resizes <- sizeOf(size)
		}
		if chunks != nil && len(got.GetStdin()) > 0 && !in.deliver(ctx, a, got.GetStdin()) {
			return
		}
		if chunks != nil && got.GetCloseStdin() {
			close(chunks)
			chunks = nil
		}
	}
}

// deliver waits for the command to read. Nothing is being received meanwhile,
// so only sending can tell whether the operator has gone.
func (in *input) deliver(ctx context.Context, a *answer, chunk []byte) bool {
	probe := time.NewTicker(2 * time.Second)
	defer probe.Stop()
	for {
		select {
		case in.chunks <- chunk:
			return true
		case <-in.finished:
			return true
		case <-probe.C:
			_ = a.send(&pb.AnswerRequest{Output: &pb.ExecOutput{}})
		case <-ctx.Done():
			return false
		}
	}
}
