package hetzner

import (
	"errors"
	"fmt"
	"net/http"
)

// apiError is the body of a refusal.
type apiError struct {
	status  int
	Code    string       `json:"code"`
	Message string       `json:"message"`
	Details errorDetails `json:"details"`
}

type errorDetails struct {
	Fields       []errorField `json:"fields,omitempty"`
	Limits       []errorField `json:"limits,omitempty"`
	Announcement string       `json:"announcement,omitempty"`
}

type errorField struct {
	Name     string   `json:"name"`
	Messages []string `json:"messages,omitempty"`
}

func (e *apiError) Error() string { return e.Message + " (" + e.Code + ")" }

func statusOf(code string) int {
	switch code {
	case "json_error":
		return http.StatusBadRequest
	case "unauthorized":
		return http.StatusUnauthorized
	case "forbidden", "maintenance", "resource_limit_exceeded":
		return http.StatusForbidden
	case "not_found":
		return http.StatusNotFound
	case "conflict", "uniqueness_error":
		return http.StatusConflict
	case "deprecated_api_endpoint":
		return http.StatusGone
	case "resource_unavailable", "placement_error":
		return http.StatusPreconditionFailed
	case "locked", "protected":
		return http.StatusLocked
	case "rate_limit_exceeded":
		return http.StatusTooManyRequests
	case "server_error":
		return http.StatusInternalServerError
	case "bad_gateway":
		return http.StatusBadGateway
	case "unavailable":
		return http.StatusServiceUnavailable
	case "timeout":
		return http.StatusGatewayTimeout
	default:
		return http.StatusUnprocessableEntity
	}
}

func fail(code, format string, args ...any) *apiError {
	return &apiError{status: statusOf(code), Code: code, Message: fmt.Sprintf(format, args...)}
}

func invalid(field, format string, args ...any) error {
	e := fail("invalid_input", "invalid input in field '%s'", field)
	e.Details.Fields = []errorField{{Name: field, Messages: []string{fmt.Sprintf(format, args...)}}}
	return e
}

func notUnique(kind, field string) error {
	e := fail("uniqueness_error", "%s %s is already used", kind, field)
	e.Details.Fields = []errorField{{Name: field}}
	return e
}

func overLimit(limit string) error {
	e := fail("resource_limit_exceeded", "%s reached", limit)
	e.Details.Limits = []errorField{{Name: limit}}
	return e
}

func asAPIError(err error) *apiError {
	if e, ok := errors.AsType[*apiError](err); ok {
		return e
	}
	return fail("server_error", "%v", err)
}

// firstOf returns the first error. Hetzner names one mistake at a time.
func firstOf(errs ...error) error {
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
