package scenarios

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Receiver is a user's webhook, or the monitor behind a heartbeat.
type Receiver struct {
	mu         sync.Mutex
	calls      []Call
	status     int
	retryAfter string
}

// Call is one request to a Receiver.
type Call struct {
	At     time.Time
	Status int
	Body   string
}

// Notice is one event of a webhook's plain JSON.
type Notice struct {
	ID, Kind, Code, Message, Fix string
	Nodes                        []string
	// At is when it arrived.
	At time.Time `json:"-"`
}

func (n Notice) String() string {
	return strings.Join(strings.Fields(fmt.Sprint(n.Kind, " ", n.Code, " ", strings.Join(n.Nodes, " "))), " ")
}

// Receive serves until the test ends.
func Receive(t testing.TB, listener net.Listener) *Receiver {
	r := &Receiver{status: http.StatusOK}
	server := &http.Server{Handler: r, ReadHeaderTimeout: time.Minute}
	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) }) // It only fails by being closed.
	t.Cleanup(func() { server.Close(); serving.Wait() })
	return r
}

// Answer sets the reply to further requests. With the status 0 they get none.
func (r *Receiver) Answer(status int, retryAfter string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status, r.retryAfter = status, retryAfter
}

func (r *Receiver) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // One that is cut short does not decode.
	r.mu.Lock()
	status, retryAfter := r.status, r.retryAfter
	r.calls = append(r.calls, Call{time.Now(), status, string(body)})
	r.mu.Unlock()
	if status == 0 {
		<-request.Context().Done()
		return
	}
	if retryAfter != "" {
		w.Header().Set("Retry-After", retryAfter)
	}
	w.WriteHeader(status)
	_, _ = io.WriteString(w, request.URL.Path) // As error pages do.
}

// Calls returns every request so far.
func (r *Receiver) Calls() []Call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.calls)
}

// Notices returns the events of the requests that it took.
func (r *Receiver) Notices() (all []Notice) {
	for _, call := range r.Calls() {
		var document struct{ Events []Notice }
		if call.Status == http.StatusOK && json.Unmarshal([]byte(call.Body), &document) == nil {
			for _, notice := range document.Events {
				notice.At = call.At
				all = append(all, notice)
			}
		}
	}
	return all
}
