package converge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// stallLimit ends a download that brings nothing, however long a live one takes.
	stallLimit = 20 * time.Second
	sizeLimit  = 1 << 30
)

// publicAddress leaves out the parts of a URL that may hold a credential.
func publicAddress(address string) string {
	parsed, err := url.Parse(address)
	if err != nil {
		return "an invalid address"
	}
	parsed.User, parsed.RawQuery = nil, ""
	return parsed.String()
}

func download(ctx context.Context, transport http.RoundTripper, address string, w io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(stallLimit, func() { cancel(fmt.Errorf("nothing arrived for %v", stallLimit)) })
	defer stalled.Stop()
	failed := func(cause pb.Cause, err error) error {
		if wrapper, ok := errors.AsType[*url.Error](err); ok {
			err = wrapper.Err // The wrapper quotes the whole address.
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return &fault.Error{Cause: cause, Subject: publicAddress(address), Err: fmt.Errorf("download %s: %w", publicAddress(address), err)}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return failed(pb.Cause_CAUSE_UNSPECIFIED, err)
	}
	response, err := (&http.Client{Transport: transport}).Do(request)
	if err != nil {
		return failed(pb.Cause_CAUSE_UNREACHABLE, err)
	}
	defer response.Body.Close()
	if code := response.StatusCode; code != http.StatusOK {
		cause := pb.Cause_CAUSE_REFUSED
		if code >= http.StatusInternalServerError || code == http.StatusTooManyRequests {
			cause = pb.Cause_CAUSE_UNREACHABLE // Waiting may cure these.
		}
		return failed(cause, fmt.Errorf("the server answered %d %s", code, http.StatusText(code)))
	}
	buffer := make([]byte, 32<<10)
	for total := 0; total <= sizeLimit; {
		n, err := response.Body.Read(buffer)
		if _, err := w.Write(buffer[:n]); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return failed(pb.Cause_CAUSE_UNREACHABLE, err)
		}
		total += n
		stalled.Reset(stallLimit)
	}
	return failed(pb.Cause_CAUSE_CHECKSUM, errors.New("it is larger than 1 GiB"))
}
