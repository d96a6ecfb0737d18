package hetznerapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// codeTokenReadOnly is what Hetzner answered before it changed to "forbidden".
const codeTokenReadOnly hcloud.ErrorCode = "token_readonly"

// Explain turns an error of the SDK into one that carries a finding. The
// format says what was being done, as in "create server %q". It returns nil
// for nil, and leaves alone what is explained already.
func Explain(err error, format string, args ...any) error {
	if _, explained := errors.AsType[*finding.Error](err); explained || err == nil {
		return err
	}
	doing := fmt.Sprintf(format, args...)
	if errors.Is(err, context.Canceled) {
		return fmt.Errorf("%s: %w", doing, err)
	}
	return &finding.Error{Findings: finding.List{explain(err, doing)}, Cause: err}
}

func explain(err error, doing string) *hkctlv1.Finding {
	if errors.Is(err, errNoBudget) {
		return finding.RateLimitExhausted.Newf("%s: the project's rate limit left no room for %v", doing, budgetTimeout)
	}
	if failed, ok := errors.AsType[hcloud.ActionError](err); ok {
		return ExplainAction(failed.Action(), doing)
	}
	refusal, ok := errors.AsType[hcloud.Error](err)
	if !ok {
		return finding.HetznerUnavailable.Newf("%s: no usable answer from Hetzner's API: %v", doing, err)
	}
	f := explainRefusal(refusal, doing)
	f.Evidence = append(f.Evidence, "Hetzner answered: "+refusal.Error())
	if invalid, ok := refusal.Details.(hcloud.ErrorDetailsInvalidInput); ok {
		for _, field := range invalid.Fields {
			f.Evidence = append(f.Evidence, field.Name+": "+strings.Join(field.Messages, "; "))
		}
	}
	return f
}

func explainRefusal(refusal hcloud.Error, doing string) *hkctlv1.Finding {
	reply := refusal.Response()
	switch code := refusal.Code; {
	case code == hcloud.ErrorCodeUnauthorized:
		return finding.TokenRejected.Newf("Hetzner does not accept the token; it was revoked or is incomplete")
	case code == codeTokenReadOnly, code == hcloud.ErrorCodeForbidden && wasWrite(reply):
		return finding.TokenReadOnly.Newf("%s: the Hetzner token is read-only", doing)
	case code == hcloud.ErrorCodeResourceLimitExceeded:
		return finding.QuotaExceeded.Newf("%s: the Hetzner account has reached its limit%s", doing, limitNames(reply))
	case soldOut(code):
		return finding.SoldOut.Newf("%s: Hetzner has no capacity for it there", doing)
	case code == hcloud.ErrorCodeProtected:
		return finding.ResourceProtected.Newf("%s: it has delete protection", doing)
	case code == hcloud.ErrorCodeUniquenessError:
		return finding.NameTaken.Newf("%s: the name is in use", doing)
	case code == hcloud.ErrorCodeMaintenance:
		return finding.HetznerUnavailable.Newf("%s: Hetzner is doing maintenance", doing)
	case code == hcloud.ErrorCodeLocked, code == hcloud.ErrorCodeConflict:
		return finding.ActionFailed.Newf("%s: another action at Hetzner held it for over %v", doing, busyTimeout)
	case code == hcloud.ErrorCodeNotFound:
		return finding.ActionFailed.Newf("%s: it, or something that it needs, no longer exists", doing)
	case Uncertain(refusal):
		return finding.HetznerUnavailable.Newf("%s: Hetzner's API is failing: %s", doing, refusal.Message)
	}
	return finding.HetznerRefused.Newf("%s: Hetzner refused: %s", doing, refusal.Message)
}

// ExplainAction describes a failed action.
func ExplainAction(action *hcloud.Action, doing string) *hkctlv1.Finding {
	f := finding.ActionFailed.Newf("%s: it failed at Hetzner: %s", doing, action.ErrorMessage)
	f.Evidence = []string{fmt.Sprintf("action %d (%s) ended with %s", action.ID, action.Command, action.ErrorCode)}
	return f
}

func wasWrite(reply *hcloud.Response) bool {
	return reply != nil && reply.Request != nil && reply.Request.Method != http.MethodGet
}

// limitNames reads the quota's names, which the SDK does not decode.
func limitNames(reply *hcloud.Response) string {
	if reply == nil {
		return ""
	}
	body, _ := io.ReadAll(reply.Body) // It is in memory.
	reply.Body = io.NopCloser(bytes.NewReader(body))
	var names []string
	for _, limit := range readError(body).Details.Limits {
		names = append(names, limit.Name)
	}
	if len(names) == 0 {
		return ""
	}
	return " " + strings.Join(names, " and ")
}

// Code returns Hetzner's code for a refused request or a failed action, or "".
func Code(err error) hcloud.ErrorCode {
	if failed, ok := errors.AsType[hcloud.ActionError](err); ok {
		return hcloud.ErrorCode(failed.Code)
	}
	refusal, _ := errors.AsType[hcloud.Error](err)
	return refusal.Code
}

// IsSoldOut reports whether another type or location might succeed.
func IsSoldOut(err error) bool { return soldOut(Code(err)) }

func soldOut(code hcloud.ErrorCode) bool {
	return code == hcloud.ErrorCodeResourceUnavailable || code == hcloud.ErrorCodePlacementError || code == hcloud.ErrorCodeNoSpaceLeftInLocation
}

// Uncertain reports whether a write that failed may have had its effect all the same.
func Uncertain(err error) bool {
	if refusal, ok := errors.AsType[hcloud.Error](err); ok {
		return refusal.Response() != nil && refusal.Response().StatusCode >= http.StatusInternalServerError
	}
	return err != nil && !errors.Is(err, errNoBudget)
}

// IgnoreMissing returns nil if the error says that the resource does not exist.
func IgnoreMissing(err error) error {
	if Code(err) == hcloud.ErrorCodeNotFound {
		return nil
	}
	return err
}
