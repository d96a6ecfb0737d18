package k3srelease_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/adapter/k3srelease"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

func TestResolve(t *testing.T) {
	amd, arm, other := strings.Repeat("a", 64), strings.Repeat("b", 64), strings.Repeat("c", 64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.EscapedPath() {
		case "/channels/stable":
			http.Redirect(w, r, "/tag/v1.34.3+k3s1", http.StatusFound)
		case "/channels/mirrored":
			http.Redirect(w, r, "/channels/v1.34", http.StatusFound)
		case "/channels/v1.34":
			http.Redirect(w, r, "/tag/v1.34.3%2Bk3s1", http.StatusFound)
		case "/channels/down":
			w.WriteHeader(http.StatusBadGateway)
		case "/download/v1.34.3%2Bk3s1/sha256sum-amd64.txt":
			fmt.Fprintf(w, "%s  k3s-airgap-images-amd64.tar.zst\r\n%s  k3s\r\n", other, amd)
		case "/download/v1.34.3%2Bk3s1/sha256sum-arm64.txt":
			fmt.Fprintf(w, "%s  k3s-arm64\n", arm)
		case "/download/v1.33.4%2Bk3s1/sha256sum-amd64.txt":
			fmt.Fprint(w, "<html>sign in to k3s</html>")
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	source := k3srelease.Source{Channels: server.URL + "/channels/", Downloads: server.URL + "/download", Transport: server.Client().Transport}

	for _, requested := range []string{"stable", "v1.34", "mirrored", "v1.34.3+k3s1"} {
		got, err := source.Resolve(t.Context(), requested)
		if err != nil || got.GetVersion() != "v1.34.3+k3s1" || got.GetRequested() != requested || got.GetSha256Amd64() != amd || got.GetSha256Arm64() != arm {
			t.Errorf("%s: got %v, %v", requested, got, err)
		}
	}
	for requested, want := range map[string]finding.Kind{
		"v1.99": finding.K3sReleaseUnknown, "v1.34.99+k3s1": finding.K3sReleaseUnknown,
		"down": finding.K3sReleaseUnreachable, "v1.33.4+k3s1": finding.K3sReleaseUnreachable,
	} {
		if _, err := source.Resolve(t.Context(), requested); !finding.In(err).Has(want) {
			t.Errorf("%s: got %v, want %s", requested, err, want.Code)
		}
	}
}
