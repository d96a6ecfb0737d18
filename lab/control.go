package lab

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
)

// Verb is something that a command inside a lab can ask of it.
type Verb string

// The verbs, one for each of hk-lab's inner commands.
const (
	VerbExec          Verb = "exec"
	VerbUserData      Verb = "userdata"
	VerbStats         Verb = "stats"
	VerbFault         Verb = "fault"
	VerbListFaults    Verb = "list-faults"
	VerbAutoscale     Verb = "autoscale"
	VerbListGroups    Verb = "list-groups"
	VerbCreateMachine Verb = "create-machine"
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
