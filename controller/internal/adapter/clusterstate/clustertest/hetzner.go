package clustertest

import (
	"net/http"
	"net/http/httptest"
)

// EmptyProject stands in for Hetzner's API, so that no test can dial it. Every listing is empty.
type EmptyProject struct{}

// RoundTrip answers every request with an empty document.
func (EmptyProject) RoundTrip(request *http.Request) (*http.Response, error) {
	reply := httptest.NewRecorder()
	reply.Header().Set("Content-Type", "application/json")
	_, err := reply.WriteString("{}")
	response := reply.Result()
	response.Request = request
	return response, err
}
