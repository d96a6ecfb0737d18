package linux

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/agent/host"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func entryWith(fields string) string {
	return `{"__CURSOR":"s=1","__REALTIME_TIMESTAMP":"1798173107332000",` + fields + `}`
}

var entries = []struct{ fields, message, unit, identifier string }{
	{`"MESSAGE":"up","_SYSTEMD_UNIT":"k3s.service","SYSLOG_IDENTIFIER":"k3s"`, "up", "k3s.service", "k3s"},
	{`"MESSAGE":[27,91,255,0]`, "\x1b[\xff\x00", "", ""},
	{`"MESSAGE":null,"_COMM":"big"`, "", "", "big"},
	{`"MESSAGE":["first",[98]],"SYSLOG_IDENTIFIER":[[97,255],"b"]`, "first", "", "a?"},
	{`"MESSAGE":"Started","UNIT":"k3s.service","_SYSTEMD_UNIT":"init.scope","_UID":"0"`, "Started", "k3s.service", ""},
	{`"MESSAGE":"Started","UNIT":"k3s.service","_SYSTEMD_UNIT":"app.service","_UID":"1000"`, "Started", "app.service", ""},
	{`"MESSAGE":"AVC","_TRANSPORT":"audit","_COMM":"(k3s)"`, "AVC", "", "audit"},
}

func TestParseEntryReadsEveryFormOfField(t *testing.T) {
	for _, want := range entries {
		got, ok := parseEntry([]byte(entryWith(want.fields)))
		if !ok || string(got.GetMessage()) != want.message || got.GetUnit() != want.unit || got.GetIdentifier() != want.identifier {
			t.Errorf("%s gave %v", want.fields, got)
		}
	}
}

func FuzzParseEntry(f *testing.F) {
	for _, entry := range entries {
		f.Add([]byte(entryWith(entry.fields)))
	}
	f.Fuzz(func(t *testing.T, line []byte) {
		entry, ok := parseEntry(line)
		if !ok {
			return
		}
		// One entry that cannot be sent would end the stream, again and again.
		wire, err := proto.Marshal(entry)
		if err != nil || len(wire) > 2*messageLimit || entry.GetPriority() > 7 || !entry.GetTime().IsValid() {
			t.Errorf("%q gave %v, of %d bytes: %v", line, entry, len(wire), err)
		}
	})
}

type commandFunc func(host.Command) int

func (f commandFunc) Run(_ context.Context, command host.Command) (int, error) {
	return f(command), nil
}

func TestReadSkipsWhatItCannotUseAndGoesOn(t *testing.T) {
	text := entryWith(`"MESSAGE":"one"`) + "\n-- junk --\n" + entryWith(`"MESSAGE":"`+strings.Repeat("x", 2*lineLimit)+`"`) + "\n" + entryWith(`"MESSAGE":"two"`) + "\n"
	journalctl := commandFunc(func(command host.Command) int {
		for _, flag := range []string{"--follow", "--no-tail", "--merge", "--after-cursor=s=0"} {
			if !slices.Contains(command.Argv, flag) {
				t.Errorf("%q lacks %s, and would lose lines across a reboot", command.Argv, flag)
			}
		}
		for piece := range slices.Chunk([]byte(text), 37) {
			_, _ = command.Stdout.Write(piece)
		}
		_, _ = io.WriteString(command.Stderr, "Failed to iterate\n")
		return 1
	})
	var got [][]byte
	err := journal{journalctl}.Read(t.Context(), host.JournalQuery{After: "s=0", Follow: true}, func(entry *pb.JournalEntry) error {
		got = append(got, entry.GetMessage())
		return nil
	})
	if string(bytes.Join(got, nil)) != "onetwo" || err == nil || !strings.Contains(err.Error(), "Failed to iterate") {
		t.Errorf("got %q and %v", got, err)
	}
}
