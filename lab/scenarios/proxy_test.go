package scenarios

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/hkctl/hkctl/lab"
)

func TestAClusterLivesBehindAProxy(t *testing.T) {
	t.Parallel()
	w := Start(t, lab.Options{Machines: lab.Sim, Proxy: true})
	w.Hkctl("init").Expect(0) // A stock image, so the upload must pass too.

	w.With("HKCTL_PROXY=ftp://a.test").Hkctl("apply", "--yes").Expect(2, "HKCTL_PROXY is not a proxy's address")
	if writes := w.API.Stats().Writes; writes != 0 {
		t.Errorf("an apply with a bad proxy made %d writes", writes)
	}
	strict := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) }))
	defer strict.Close()
	refused := w.With("HKCTL_PROXY=" + strict.URL)
	refused.Hkctl("apply", "--yes").Expect(1, "proxy-refused", "403 Forbidden")

	w.Hkctl("apply", "--yes").Expect(0, "Cluster demo is ready")
	w.Hkctl("logs", "demo-cp-1", "-u", "k3s").Expect(0, "Starting k3s")
	refused.Hkctl("status").Expect(1, "403 Forbidden")
	w.Hkctl("destroy", "--yes").Expect(0)
	w.ExpectServers()
}
