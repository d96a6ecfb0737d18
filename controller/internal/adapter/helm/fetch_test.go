package helm

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/registry"

	"github.com/hkctl/hkctl/controller/kube"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func webChart() *chart.Chart {
	return &chart.Chart{Metadata: &chart.Metadata{APIVersion: chart.APIVersionV2, Name: "web", Version: "1.2.0"}}
}

func webArchive(t *testing.T) []byte {
	path, err := chartutil.Save(webChart(), t.TempDir())
	must(t, err)
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// serve answers with the files, and counts requests. With a password, it demands that of the user "me".
func serve(t *testing.T, password string, files map[string]string) (url string, requests *atomic.Int64) {
	requests = new(atomic.Int64)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, found := files[r.URL.Path]
		switch _, given, _ := r.BasicAuth(); {
		case given != password:
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.HasPrefix(r.URL.Path, "/broken/"):
			w.WriteHeader(http.StatusBadGateway)
		case !found:
			w.WriteHeader(http.StatusNotFound)
		default:
			w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
			w.Header().Set("Content-Length", fmt.Sprint(len(body)))
			w.Header().Set("Docker-Content-Digest", digestOf(body))
			fmt.Fprint(w, body)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func digestOf(text string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(text))) }

func index(url, content string) string {
	return fmt.Sprintf("entries:\n  web:\n  - {version: v1.2.0, urls: [%q], digest: %q}\n", url, strings.TrimPrefix(digestOf(content), "sha256:"))
}

func TestFetch(t *testing.T) {
	archive, config := string(webArchive(t)), `{"name":"web","version":"1.2.0","apiVersion":"v2"}`
	manifest := fmt.Sprintf(`{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json",
		"config":{"mediaType":%q,"digest":%q,"size":%d},"layers":[{"mediaType":%q,"digest":%q,"size":%d}]}`,
		registry.ConfigMediaType, digestOf(config), len(config), registry.ChartLayerMediaType, digestOf(archive), len(archive))
	// This one refuses any credentials, so reaching it shows that none were passed on.
	elsewhere, _ := serve(t, "", map[string]string{"/web.tgz": archive})
	site, _ := serve(t, "hunter2", map[string]string{
		"/charts/index.yaml": index("web.tgz", archive), "/charts/web.tgz": archive,
		"/linked/index.yaml": index(elsewhere+"/web.tgz", archive),
		"/cut/index.yaml":    index("web.tgz", archive), "/cut/web.tgz": archive[:40],
		"/junk/index.yaml": index("web.tgz", "junk"), "/junk/web.tgz": "junk",
		"/page/index.yaml": "<html>Welcome</html>",

		"/v2/team/web/manifests/1.2.0": manifest, "/v2/team/web/manifests/" + digestOf(manifest): manifest,
		"/v2/team/web/blobs/" + digestOf(config): config, "/v2/team/web/blobs/" + digestOf(archive): archive,
	})
	oci := strings.Replace(site, "http", "oci", 1) + "/team"

	for name, test := range map[string]struct {
		chart kube.Chart
		want  error
		says  string
	}{
		"repository":         {chart: kube.Chart{Repository: site + "/charts/"}},
		"link to other host": {chart: kube.Chart{Repository: site + "/linked"}},
		"registry":           {chart: kube.Chart{Repository: oci}},
		"no such tag":        {kube.Chart{Repository: oci, Version: "9.0.0"}, kube.ErrChartNotFound, "9.0.0"},
		"registry password":  {kube.Chart{Repository: oci, Password: "wrong"}, kube.ErrChartNotFound, "401"},
		"no such version":    {kube.Chart{Repository: site + "/charts", Version: "9.0.0"}, kube.ErrChartNotFound, "its latest is v1.2.0"},
		"no such repository": {kube.Chart{Repository: site + "/typo"}, kube.ErrChartNotFound, "404"},
		"wrong password":     {kube.Chart{Repository: site + "/charts", Password: "wrong"}, kube.ErrChartNotFound, "401"},
		"a web page":         {kube.Chart{Repository: site + "/page"}, kube.ErrChartNotFound, "not that of a Helm repository"},
		"server error":       {kube.Chart{Repository: site + "/broken"}, kube.ErrChartUnreachable, "502"},
		"cut download":       {kube.Chart{Repository: site + "/cut"}, kube.ErrChartUnreachable, "SHA-256"},
		"not a chart":        {kube.Chart{Repository: site + "/junk"}, kube.ErrRejected, "read the chart web"},
	} {
		t.Run(name, func(t *testing.T) {
			want := test.chart
			want.Name, want.Username = "web", "me"
			if want.Version == "" {
				want.Version = "1.2.0"
			}
			if want.Password == "" {
				want.Password = "hunter2"
			}
			loaded, err := newFetcher(nil).load(t.Context(), want)
			if !errors.Is(err, test.want) || err == nil && loaded.Name() != "web" || err != nil && !strings.Contains(err.Error(), test.says) {
				t.Errorf("got %v, want %v that says %q", err, test.want, test.says)
			}
		})
	}
}

func TestRetryDownloadsNothing(t *testing.T) {
	archive := string(webArchive(t))
	site, requests := serve(t, "", map[string]string{"/index.yaml": index("web.tgz", archive), "/web.tgz": archive})
	f := newFetcher(nil)
	for range 3 {
		_, err := f.load(t.Context(), kube.Chart{Repository: site, Name: "web", Version: "1.2.0"})
		must(t, err)
	}
	if got := requests.Load(); got != 2 {
		t.Errorf("made %d requests, want one for the index and one for the chart", got)
	}
}
