// Package kube is the little of Kubernetes' REST API that the stand-ins use.
// Every lab machine downloads them, and client-go would triple their size.
package kube

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
)

// requestTimeout allows for six machines that start together on two cores.
const requestTimeout = 30 * time.Second

// Client calls one API server.
type Client struct {
	URL  string
	HTTP *http.Client
}

// NewClient returns a client of the server at url.
func NewClient(url string, config *tls.Config) *Client {
	return &Client{URL: url, HTTP: &http.Client{Transport: Transport(config)}}
}

// Transport returns a transport that notices a server which died without a word.
func Transport(config *tls.Config) *http.Transport {
	return &http.Transport{
		TLSClientConfig: config, ForceAttemptHTTP2: true, TLSHandshakeTimeout: requestTimeout,
		DialContext: (&net.Dialer{Timeout: 3 * time.Second}).DialContext,
		HTTP2:       &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	}
}

// StatusError is a refusal by the server.
type StatusError struct {
	Code    int
	Message string
}

func (e *StatusError) Error() string { return e.Message }

// IsStatus reports whether err is a refusal with that HTTP status.
func IsStatus(err error, code int) bool {
	var status *StatusError
	return errors.As(err, &status) && status.Code == code
}

// Ignore returns nil for a refusal with that HTTP status, and otherwise err.
func Ignore(err error, code int) error {
	if IsStatus(err, code) {
		return nil
	}
	return err
}

// Get reads one object.
func Get[T any](ctx context.Context, c *Client, path string) (T, error) {
	var object T
	data, err := c.Raw(ctx, http.MethodGet, path, "", nil)
	if err != nil {
		return object, err
	}
	err = json.Unmarshal(data, &object)
	return object, err
}

// List reads a collection.
func List[T any](ctx context.Context, c *Client, path string) ([]T, error) {
	list, err := Get[struct{ Items []T }](ctx, c, path)
	return list.Items, err
}

// Create adds an object to a collection.
func Create[T any](ctx context.Context, c *Client, path string, object T) error {
	return send(ctx, c, http.MethodPost, path, "application/json", object)
}

// Patch applies a JSON merge patch, which replaces lists.
func Patch[T any](ctx context.Context, c *Client, path string, patch T) error {
	return send(ctx, c, http.MethodPatch, path, "application/merge-patch+json", patch)
}

// SetCondition adds or replaces one condition of a Node.
func (c *Client) SetCondition(ctx context.Context, node string, condition Condition) error {
	patch := Node{Status: NodeStatus{Conditions: []Condition{condition}}}
	return send(ctx, c, http.MethodPatch, NodePath(node)+"/status", "application/strategic-merge-patch+json", patch)
}

// Delete removes an object, if it exists.
func (c *Client) Delete(ctx context.Context, path string) error {
	_, err := c.Raw(ctx, http.MethodDelete, path, "", nil)
	return Ignore(err, http.StatusNotFound)
}

func send[T any](ctx context.Context, c *Client, method, path, contentType string, body T) error {
	data, err := json.Marshal(body)
	if err == nil {
		_, err = c.Raw(ctx, method, path, contentType, data)
	}
	return err
}

// Raw makes one request and returns the body of a successful reply.
func (c *Client) Raw(ctx context.Context, method, path, contentType string, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := c.open(ctx, method, path, contentType, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

func (c *Client) open(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	response, err := c.HTTP.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	var status struct{ Message string }
	if json.NewDecoder(response.Body).Decode(&status) != nil || status.Message == "" {
		status.Message = fmt.Sprintf("%s %s: %s", method, path, response.Status)
	}
	return nil, &StatusError{Code: response.StatusCode, Message: status.Message}
}

// Follow calls step at once, after any change in the collections, and at least
// every period, until ctx ends. A step reads what it needs afresh.
func (c *Client) Follow(ctx context.Context, period time.Duration, step func(), collections ...string) {
	changed := make(chan struct{}, 1)
	for _, path := range collections {
		go func() {
			for ok := true; ok; ok = broadcast.Sleep(ctx, 2*time.Second) {
				c.watch(ctx, path, changed)
			}
		}()
	}
	// The pause gathers a burst of changes into one step.
	for step(); broadcast.Sleep(ctx, 250*time.Millisecond); step() {
		select {
		case <-changed:
		case <-time.After(period):
		case <-ctx.Done():
			return
		}
	}
}

func (c *Client) watch(ctx context.Context, path string, changed chan<- struct{}) {
	separator := "?"
	if strings.Contains(path, "?") {
		separator = "&"
	}
	events, err := c.open(ctx, http.MethodGet, path+separator+"watch=true&resourceVersion=0", "", nil)
	if err != nil {
		return // The step meets the same error, and reports it.
	}
	defer events.Close()
	lines := bufio.NewScanner(events)
	lines.Buffer(nil, 4<<20)
	for lines.Scan() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
}
