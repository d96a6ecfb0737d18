package linux

import (
	"bytes"
	"context"
	"fmt"
	"strconv"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// journal runs journalctl, since systemd's library needs cgo.
type journal struct{ commands host.Commands }

func journalArgv(query host.JournalQuery) []string {
	// Without --merge, following covers only this boot, and silently skips the end of the last.
	argv := []string{"journalctl", "--merge", "--no-pager", "--quiet", "--all", "--output=json", "--output-fields=" + journalFields}
	if query.Follow {
		argv = append(argv, "--follow")
	}
	if query.Lines > 0 {
		argv = append(argv, "--lines="+strconv.Itoa(query.Lines))
	} else {
		argv = append(argv, "--no-tail")
	}
	if query.After != "" {
		argv = append(argv, "--after-cursor="+query.After)
	} else if query.Since.Unix() > 0 && query.Lines == 0 {
		// With both, journalctl gives the first lines since then, not the last. Read filters instead.
		argv = append(argv, "--since=@"+strconv.FormatInt(query.Since.Unix(), 10))
	}
	for _, unit := range query.Units {
		argv = append(argv, "--unit="+unit)
	}
	if query.Kernel {
		argv = append(argv, "_TRANSPORT=kernel", "_TRANSPORT=audit")
	}
	return argv
}

func (j journal) Read(ctx context.Context, query host.JournalQuery, each func(*pb.JournalEntry) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	lines := &lineWriter{line: func(line []byte) error {
		entry, ok := parseEntry(line)
		if !ok || entry.GetTime().AsTime().Before(query.Since) {
			return nil
		}
		err := each(entry)
		if err != nil {
			cancel(err)
		}
		return err
	}}
	var complaint []byte
	complaints := &lineWriter{line: func(line []byte) error {
		complaint = bytes.Clone(line)
		return nil
	}}
	status, err := j.commands.Run(ctx, host.Command{Argv: journalArgv(query), Stdout: lines, Stderr: complaints})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err == nil && status != 0:
		return fmt.Errorf("journalctl exited with status %d: %.500s", status, complaint)
	default:
		return err
	}
}

// lineLimit allows for journald's longest line of output, written as an array of numbers.
const lineLimit = 512 << 10

// lineWriter splits a stream into lines, and cuts those past lineLimit short.
type lineWriter struct {
	line    func([]byte) error
	partial []byte
}

func (w *lineWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		part, after, whole := bytes.Cut(rest, []byte("\n"))
		w.partial, rest = append(w.partial, part[:min(len(part), lineLimit-len(w.partial))]...), after
		if !whole {
			break
		}
		err := w.line(w.partial)
		if w.partial = w.partial[:0]; cap(w.partial) > lineLimit/16 {
			w.partial = nil
		}
		if err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
