package webhookclient

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
)

func send(t *testing.T, address string) *Failure {
	t.Helper()
	to, err := url.Parse(strings.Replace(address, "//", "//user:password@", 1) + "/s3cr3t")
	if err != nil {
		t.Fatal(err)
	}
	return Client{Transport: &http.Transport{DisableKeepAlives: true}}.Send(t.Context(), to, []byte("{}"))
}

func TestRepliesAreToldInOwnWords(t *testing.T) {
	for _, c := range []struct {
		status           int
		retryAfter, body string
		want             Failure
	}{
		{204, "", "", Failure{}},
		{404, "", "no hook at /s3cr3t", Failure{"answers 404 Not Found", true, 0}},
		{307, "", "", Failure{"answers 307 Temporary Redirect, and hkctl follows no redirect", true, 0}},
		{429, "7", "", Failure{"answers 429 Too Many Requests", false, 7 * time.Second}},
		{429, "", `{"retry_after": 0.5}`, Failure{"answers 429 Too Many Requests", false, time.Second / 2}},
		{503, "Fri, 31 Dec 2100 23:59:59 GMT", "", Failure{"answers 503 Service Unavailable", false, time.Hour}},
		{503, "NaN", "", Failure{"answers 503 Service Unavailable", false, 0}},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); r.URL.Path != "/s3cr3t" || r.Method != http.MethodPost || password != "password" {
				t.Errorf("got %s %s with the password %q", r.Method, r.URL, password)
			}
			w.Header().Set("Location", "/elsewhere")
			w.Header().Set("Retry-After", c.retryAfter)
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, c.body)
		}))
		if got := send(t, server.URL); (got == nil) != (c.status == 204) || got != nil && *got != c.want {
			t.Errorf("%d: got %+v, want %+v", c.status, got, c.want)
		}
		server.Close()
	}
}

func TestAFailedConnectionNamesNoHost(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	if got := send(t, server.URL); got == nil || got.Reason != "has a certificate that the control plane does not trust" {
		t.Errorf("got %+v", got)
	}
}
