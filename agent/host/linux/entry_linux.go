package linux

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// journalFields are those of rawEntry that journalctl does not always print.
	journalFields = "MESSAGE,PRIORITY,SYSLOG_IDENTIFIER,UNIT,_SYSTEMD_UNIT,_COMM,_UID,_TRANSPORT"
	messageLimit  = 16 << 10
	nameLimit     = 512
	// defaultPriority is "info".
	defaultPriority = 6
)

type rawEntry struct {
	Cursor     field `json:"__CURSOR"`
	Time       field `json:"__REALTIME_TIMESTAMP"`
	BootID     field `json:"_BOOT_ID"`
	Message    field `json:"MESSAGE"`
	Priority   field `json:"PRIORITY"`
	Identifier field `json:"SYSLOG_IDENTIFIER"`
	About      field `json:"UNIT"`
	Unit       field `json:"_SYSTEMD_UNIT"`
	Command    field `json:"_COMM"`
	User       field `json:"_UID"`
	Transport  field `json:"_TRANSPORT"`
}

// field is a value as journalctl writes it: a string, an array of bytes if it is
// not plain text, null if it is too long, or an array of those if it is repeated.
type field []byte

func (f *field) UnmarshalJSON(data []byte) error {
	var text string
	if data[0] != '[' && json.Unmarshal(data, &text) == nil {
		*f = field(text)
		return nil
	}
	var raw []byte
	if json.Unmarshal(data, &raw) == nil {
		*f = raw
		return nil
	}
	var repeats []json.RawMessage
	if json.Unmarshal(data, &repeats) == nil && len(repeats) > 0 {
		if json.Unmarshal(repeats[0], &text) == nil {
			*f = field(text)
		} else if json.Unmarshal(repeats[0], &raw) == nil {
			*f = raw
		}
	}
	return nil
}

// name makes a field fit for a string of the protocol.
func (f field) name() string { return strings.ToValidUTF8(string(f[:min(len(f), nameLimit)]), "?") }

// parseEntry reads one line of journalctl's JSON.
func parseEntry(line []byte) (*pb.JournalEntry, bool) {
	var raw rawEntry
	if json.Unmarshal(line, &raw) != nil || len(raw.Cursor) == 0 {
		return nil, false
	}
	micros, err := strconv.ParseInt(string(raw.Time), 10, 64)
	at := timestamppb.New(time.UnixMicro(micros))
	if err != nil || !at.IsValid() {
		return nil, false
	}
	entry := &pb.JournalEntry{
		Cursor: raw.Cursor.name(), Time: at, BootId: raw.BootID.name(), Unit: raw.Unit.name(),
		Identifier: raw.Identifier.name(), Priority: defaultPriority, Message: raw.Message,
	}
	if len(raw.Message) > messageLimit {
		entry.Message = append(raw.Message[:messageLimit:messageLimit], "..."...)
	}
	if priority, err := strconv.ParseUint(string(raw.Priority), 10, 3); err == nil {
		entry.Priority = uint32(priority)
	}
	// Any program can set UNIT, so it counts only from root, as systemd is.
	if len(raw.About) > 0 && string(raw.User) == "0" {
		entry.Unit = raw.About.name()
	}
	switch transport := string(raw.Transport); {
	case transport == "kernel" || transport == "audit":
		entry.Identifier = transport
	case entry.GetIdentifier() == "":
		entry.Identifier = raw.Command.name()
	}
	return entry, true
}
