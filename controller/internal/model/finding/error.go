package finding

import (
	"errors"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Error carries findings through Go's errors and, as details, through gRPC.
type Error struct {
	Findings List
	// Code is its gRPC code; FailedPrecondition if unset.
	Code codes.Code
	// Cause is the error that the findings explain, if there is one.
	Cause error
}

// Refusal is the error for a request that was wrong, and changed nothing. hkctl exits 2 on it.
func Refusal(findings ...*hkctlv1.Finding) error {
	return &Error{Code: codes.InvalidArgument, Findings: findings}
}

// Conflict is the error of a request that another apply has overtaken.
func Conflict(f *hkctlv1.Finding) error { return &Error{Code: codes.Aborted, Findings: List{f}} }

func (e *Error) Error() string {
	messages := make([]string, len(e.Findings))
	for i, f := range e.Findings {
		messages[i] = f.GetMessage()
	}
	return strings.Join(messages, "; ")
}

// Unwrap returns the error that the findings explain.
func (e *Error) Unwrap() error { return e.Cause }

// GRPCStatus lets a handler return the error as it is.
func (e *Error) GRPCStatus() *status.Status {
	code := e.Code
	if code == codes.OK {
		code = codes.FailedPrecondition
	}
	result := status.New(code, e.Error())
	for _, f := range e.Findings {
		if detailed, err := result.WithDetails(f); err == nil {
			result = detailed
		}
	}
	return result
}

// In returns the findings that an error carries, whether it arose here or came over gRPC.
func In(err error) List {
	if local, ok := errors.AsType[*Error](err); ok {
		return local.Findings
	}
	var found List
	for _, detail := range status.Convert(err).Details() {
		if f, ok := detail.(*hkctlv1.Finding); ok {
			found = append(found, f)
		}
	}
	return found
}

// Explain returns the findings that an error carries or, failing that, one of the given kind.
func Explain(err error, otherwise Kind) List {
	if err == nil {
		return nil
	}
	if found := In(err); len(found) > 0 {
		return found
	}
	return List{otherwise.Newf("%v", err)}
}
