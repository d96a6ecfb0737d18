// Package fault gives an error the cause and evidence that a health report needs.
package fault

import (
	"errors"
	"net"
	"strings"
	"syscall"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Error is an error whose cause is known.
type Error struct {
	Cause pb.Cause
	// Subject is the path, URL or address concerned.
	Subject string
	// Output is the last lines that a command printed.
	Output []string
	Err    error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Describe returns the cause, subject, text and output of an error.
func Describe(err error) *pb.Problem {
	problem := &pb.Problem{Error: Text(err.Error())}
	if known, ok := errors.AsType[*Error](err); ok {
		problem.Cause, problem.Subject, problem.Output = known.Cause, Text(known.Subject), known.Output
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		problem.Cause = pb.Cause_CAUSE_DNS
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		problem.Cause = pb.Cause_CAUSE_DISK_FULL
	}
	return problem
}

const textLimit = 2048

// Text makes any bytes fit for a string of the protocol, where invalid UTF-8
// would cost the whole message.
func Text(s string) string { return strings.ToValidUTF8(s[:min(len(s), textLimit)], "\uFFFD") }
