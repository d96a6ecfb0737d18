// Package webhookclient calls URLs that are secrets. Go's errors repeat the URL or its host, and a
// reply may too, so a failure is told only in this package's own words.
package webhookclient

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const (
	timeout      = 10 * time.Second
	maxReply     = 4 << 10
	longestPause = time.Hour
)

// Client sends requests.
type Client struct {
	Transport http.RoundTripper
	UserAgent string
}

// Failure is why a request had no effect.
type Failure struct {
	// Reason completes a sentence about the URL.
	Reason string
	// Refused is set if the same request will fail again.
	Refused bool
	// RetryAfter is the pause that the server asked for.
	RetryAfter time.Duration
}

// Send posts a JSON body, or with none makes a GET request. It returns nil on success.
// It follows no redirect: that would hand the message to another host, or turn the POST into a GET that succeeds.
func (c Client) Send(ctx context.Context, to *url.URL, body []byte) *Failure {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, to.String(), bytes.NewReader(body))
	if err != nil {
		return &Failure{Reason: "is not a URL", Refused: true}
	}
	request.Header.Set("User-Agent", c.UserAgent)
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if to.User != nil {
		password, _ := to.User.Password()
		request.SetBasicAuth(to.User.Username(), password)
	}
	reply, err := c.Transport.RoundTrip(request)
	if err != nil {
		return &Failure{Reason: reasonOf(cmp.Or(ctx.Err(), err))}
	}
	defer reply.Body.Close()
	status := reply.StatusCode
	if status/100 == 2 {
		return nil
	}
	failure := &Failure{
		Reason:     strings.TrimSpace(fmt.Sprintf("answers %d %s", status, http.StatusText(status))),
		Refused:    status < http.StatusInternalServerError && status != http.StatusTooManyRequests && status != http.StatusRequestTimeout,
		RetryAfter: pauseOf(reply),
	}
	if status/100 == 3 {
		failure.Reason += ", and hkctl follows no redirect"
	}
	return failure
}

func reasonOf(err error) string {
	_, unresolved := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, plain := errors.AsType[tls.RecordHeaderError](err)
	errno, isErrno := errors.AsType[syscall.Errno](err)
	switch {
	case unresolved:
		return "has a host name that does not resolve"
	case untrusted:
		return "has a certificate that the control plane does not trust"
	case plain:
		return "does not speak TLS"
	case isErrno:
		return "cannot be reached: " + errno.Error()
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("does not answer within %s", timeout)
	}
	return "gives no HTTP reply"
}

// pauseOf reads Retry-After, as seconds or a date, or else the figure in the body of Discord's 429.
func pauseOf(reply *http.Response) time.Duration {
	header := reply.Header.Get("Retry-After")
	seconds, err := strconv.ParseFloat(header, 64)
	if at, dateErr := http.ParseTime(header); dateErr == nil {
		seconds = time.Until(at).Seconds()
	} else if err != nil && reply.StatusCode == http.StatusTooManyRequests {
		var body struct {
			Seconds float64 `json:"retry_after"`
		}
		_ = json.NewDecoder(io.LimitReader(reply.Body, maxReply)).Decode(&body) // Then it asks for no pause.
		seconds = body.Seconds
	}
	if seconds > 0 {
		return time.Duration(min(seconds, longestPause.Seconds()) * float64(time.Second))
	}
	return 0
}
