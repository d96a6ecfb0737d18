package observe

import (
	"cmp"
	"encoding/hex"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// parseDenial reads an AVC record as the journal, the kernel log or audit.log
// words it, and returns nil for any other line.
func parseDenial(line string, at time.Time) *pb.Denial {
	_, rest, ok := strings.Cut(line, "avc:  denied  {")
	if !ok {
		return nil
	}
	permission, rest, ok := strings.Cut(rest, "}")
	if !ok {
		return nil
	}
	// auditd adds its own readings of the fields after a group separator.
	rest, _, _ = strings.Cut(rest, "\x1d")
	line, _, _ = strings.Cut(line, "\x1d")
	denial := &pb.Denial{Time: timestamppb.New(at), Permission: fault.Text(strings.TrimSpace(permission)), Line: fault.Text(line)}
	for field := range strings.FieldsSeq(rest) {
		switch key, value, _ := strings.Cut(field, "="); key {
		case "path":
			denial.Name = auditString(value)
		case "name":
			denial.Name = cmp.Or(denial.GetName(), auditString(value))
		case "scontext":
			denial.SourceContext = fault.Text(value)
		case "tcontext":
			denial.TargetContext = fault.Text(value)
		}
	}
	return denial
}

// auditString decodes a value, which is quoted or, if it holds a space or worse, in hex.
func auditString(value string) string {
	if decoded, err := hex.DecodeString(value); err == nil {
		return fault.Text(string(decoded))
	}
	return fault.Text(strings.Trim(value, `"`))
}

// auditTime reads the time from "audit(1798173107.332:20)".
func auditTime(line string) (time.Time, bool) {
	_, rest, _ := strings.Cut(line, "audit(")
	stamp, _, _ := strings.Cut(rest, ":")
	millis, err := strconv.ParseInt(strings.Replace(stamp, ".", "", 1), 10, 64)
	return time.UnixMilli(millis), err == nil
}

func sameKind(a, b *pb.Denial) bool {
	return a.GetPermission() == b.GetPermission() && a.GetName() == b.GetName() &&
		a.GetSourceContext() == b.GetSourceContext() && a.GetTargetContext() == b.GetTargetContext()
}

// isOOMKill matches the kill of a process for the whole machine's want of
// memory, or for its cgroup's.
func isOOMKill(line string) bool { return strings.Contains(line, "ut of memory: Killed process") }
