package lab

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"sync"
	"text/tabwriter"

	"github.com/hkctl/hkctl/lab/machine"
)

// Verb is something that a command inside a lab can ask of it.
type Verb string

// The verbs, one for each of hk-lab's inner commands.
const (
	VerbExec       Verb = "exec"
	VerbUserData   Verb = "userdata"
	VerbStats      Verb = "stats"
	VerbFault      Verb = "fault"
	VerbListFaults Verb = "list-faults"
	VerbAutoscale  Verb = "autoscale"
	VerbListGroups Verb = "list-groups"
)

// Request is what Ask sends to a running lab.
type Request struct {
	Verb Verb
	// Name is the server, fault or node group.
	Name string
	Args []string
	// Size is a node group's new size.
	Size int
}

// frame is one JSON message after the request, in either direction.
type frame struct {
	Stdin, Stdout, Stderr []byte `json:",omitempty"`
	// End closes standard input or, from the lab, carries the result.
	End    bool   `json:",omitempty"`
	Status int    `json:",omitempty"`
	Error  string `json:",omitempty"`
}

// framer writes frames, from any goroutine.
type framer struct {
	mu      sync.Mutex
	encoder *json.Encoder
}

func (f *framer) send(message frame) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.encoder.Encode(message)
}

// stream is one of the standard streams, carried in frames.
type stream struct {
	*framer
	wrap func([]byte) frame
}

func (s stream) Write(data []byte) (int, error) { return len(data), s.send(s.wrap(data)) }

// Ask sends a request to the lab behind socket, and returns its exit status.
// Stdin may be nil.
func Ask(socket string, request Request, stdin io.Reader, stdout, stderr io.Writer) (int, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return 0, fmt.Errorf("reach the lab, which may have ended: %w", err)
	}
	defer conn.Close()
	out := &framer{encoder: json.NewEncoder(conn)}
	if err := out.encoder.Encode(request); err != nil {
		return 0, fmt.Errorf("send to the lab: %w", err)
	}
	go func() {
		// A failure here also ends the reading below, which reports it.
		if stdin != nil {
			_, _ = io.Copy(stream{out, func(b []byte) frame { return frame{Stdin: b} }}, stdin)
		}
		_ = out.send(frame{End: true})
	}()
	for in := json.NewDecoder(conn); ; {
		var f frame
		if err := in.Decode(&f); err != nil {
			return 0, fmt.Errorf("the lab ended: %w", err)
		}
		stdout.Write(f.Stdout)
		stderr.Write(f.Stderr)
		if f.Error != "" {
			return 0, errors.New(f.Error)
		}
		if f.End {
			return f.Status, nil
		}
	}
}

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
	case VerbListGroups:
		groups, err := l.NodeGroups(ctx)
		for _, g := range groups {
			fmt.Fprintf(streams.Stdout, "%s  %s in %s, %d to %d servers\n", g.Name, g.Type, g.Location, g.Min, g.Max)
		}
		return 0, err
	}
	return 0, fmt.Errorf("this lab does not know %q; use the hk-lab that started it", request.Verb)
}

// PrintFaults writes one line for each fault, starting with its name.
func PrintFaults(w io.Writer, faults []Fault) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range faults {
		fmt.Fprintf(table, "%s %s\t%s\n", f.Name, f.Args, f.Summary)
	}
	return table.Flush()
}
