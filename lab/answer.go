package lab

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"sync"

	"github.com/hkctl/hkctl/lab/machine"
)

func (l *Lab) controlSocket() string { return filepath.Join(l.dir, "control") }

func (l *Lab) startControl(context.Context) error {
	if l.options.InMemory {
		return nil
	}
	listener, err := net.Listen("unix", l.controlSocket())
	if err != nil {
		return fmt.Errorf("open the lab's control socket (set TMPDIR to a shorter path if this one is long): %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	var conversations sync.WaitGroup
	conversations.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conversations.Go(func() { l.converse(ctx, conn) })
		}
	})
	l.onClose(func() error {
		cancel()
		defer conversations.Wait()
		return listener.Close()
	})
	return nil
}

func (l *Lab) converse(ctx context.Context, conn net.Conn) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { conn.Close() })
	in, out := json.NewDecoder(conn), &framer{encoder: json.NewEncoder(conn)}
	var request Request
	if in.Decode(&request) != nil {
		return
	}
	stdin, feed := io.Pipe()
	defer stdin.Close()
	go func() {
		defer hangUp() // A caller that has gone takes its command with it.
		for f := (frame{}); in.Decode(&f) == nil; f = (frame{}) {
			if f.End {
				feed.Close()
			} else {
				_, _ = feed.Write(f.Stdin) // The command may have ended.
			}
		}
	}()
	status, err := l.answer(ctx, request, machine.Command{
		Args: request.Args, Stdin: stdin,
		Stdout: stream{out, func(b []byte) frame { return frame{Stdout: b} }},
		Stderr: stream{out, func(b []byte) frame { return frame{Stderr: b} }},
	})
	result := frame{End: true, Status: status}
	if err != nil {
		result.Error = err.Error()
	}
	_ = out.send(result) // Nobody is left to tell of a failure.
}

func (l *Lab) answer(ctx context.Context, request Request, streams machine.Command) (int, error) {
	switch request.Verb {
	case VerbExec:
		return l.Exec(ctx, request.Name, streams)
	case VerbUserData:
		s, err := l.Server(request.Name)
		fmt.Fprint(streams.Stdout, s.UserData)
		return 0, err
	case VerbStats:
		s := l.API.Stats()
		_, err := fmt.Fprintf(streams.Stdout, `{"requests": %d, "writes": %d, "servers_created": %d}`+"\n", s.Requests, s.Writes, s.ServersCreated)
		return 0, err
	case VerbFault:
		said, err := l.Inject(ctx, request.Name, request.Args...)
		printLines(streams.Stdout, said)
		return 0, err
	case VerbListFaults:
		return 0, PrintFaults(streams.Stdout, l.Faults())
	case VerbAutoscale:
		names, err := l.Autoscale(ctx, request.Name, request.Size)
		printLines(streams.Stdout, names...)
		return 0, err
	case VerbCreateMachine:
		s, err := l.CreateMachine(ctx, request.Name)
		if err == nil {
			fmt.Fprintln(streams.Stdout, s.PublicIPv4)
		}
		return 0, err
	case VerbListGroups:
		groups, err := l.NodeGroups(ctx)
		for _, g := range groups {
			fmt.Fprintf(streams.Stdout, "%s  %s in %s, %d to %d servers\n", g.Name, g.Type, g.Location, g.Min, g.Max)
		}
		return 0, err
	}
	return 0, fmt.Errorf("this lab does not know %q; use the hk-lab that started it", request.Verb)
}

func printLines(w io.Writer, lines ...string) {
	for _, line := range lines {
		if line != "" {
			fmt.Fprintln(w, line)
		}
	}
}
