package helm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/registry"
	"k8s.io/apimachinery/pkg/util/yaml"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/hkctl/hkctl/controller/kube"
)

const (
	fetchTimeout = 90 * time.Second
	// answerTimeout names a repository that drops packets long before a large download would time out.
	answerTimeout = 15 * time.Second
	// maxDownload bounds the memory that a repository can make the controller use.
	maxDownload = 64 << 20
)

// fetcher downloads charts, and keeps the last version of each so that a retry downloads nothing.
type fetcher struct {
	transport http.RoundTripper

	mu       sync.Mutex
	archives map[string]archive
}

type archive struct {
	version string
	data    []byte
}

func newFetcher(transport http.RoundTripper) *fetcher {
	if transport == nil {
		transport = http.DefaultTransport
	}
	return &fetcher{transport: transport, archives: map[string]archive{}}
}

// load returns a copy of its own each time, since Helm changes the chart that it installs.
func (f *fetcher) load(ctx context.Context, want kube.Chart) (*chart.Chart, error) {
	key := want.Repository + " " + want.Name
	f.mu.Lock()
	have := f.archives[key]
	f.mu.Unlock()
	if have.data == nil || have.version != want.Version {
		data, err := f.download(ctx, want)
		if err != nil {
			return nil, err
		}
		have = archive{version: want.Version, data: data}
	}
	loaded, err := loader.LoadArchive(bytes.NewReader(have.data))
	if err != nil {
		return nil, mark(kube.ErrRejected, fmt.Errorf("read the chart %s %s: %w", want.Name, want.Version, err))
	}
	f.mu.Lock()
	f.archives[key] = have
	f.mu.Unlock()
	return loaded, nil
}

func (f *fetcher) download(ctx context.Context, want kube.Chart) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	base, err := url.Parse(strings.TrimSuffix(want.Repository, "/") + "/")
	if err != nil {
		return nil, mark(kube.ErrChartNotFound, fmt.Errorf("the repository of the chart %s is not a URL", want.Name))
	}
	from := f.fromRepository
	if base.Scheme == registry.OCIScheme {
		from = f.fromRegistry
	}
	data, err := from(ctx, base, want)
	if err == nil {
		return data, nil
	}
	err = fmt.Errorf("get the chart %s %s from %s: %w", want.Name, want.Version, base.Redacted(), err)
	if errors.Is(err, kube.ErrChartNotFound) {
		return nil, err
	}
	return nil, mark(kube.ErrChartUnreachable, err)
}

// indexEntry is the part of a repository's index that locates one version.
type indexEntry struct {
	Version string   `json:"version"`
	URLs    []string `json:"urls"`
	Digest  string   `json:"digest"`
}

// fromRepository stands in for Helm's downloader, which takes no context, needs files and drops the HTTP status.
func (f *fetcher) fromRepository(ctx context.Context, base *url.URL, want kube.Chart) ([]byte, error) {
	data, err := f.get(ctx, base.JoinPath("index.yaml"), want)
	if err != nil {
		return nil, err
	}
	var index struct {
		Entries map[string][]indexEntry `json:"entries"`
	}
	if err := yaml.Unmarshal(data, &index); err != nil || index.Entries == nil {
		return nil, mark(kube.ErrChartNotFound, errors.New("its index.yaml is not that of a Helm repository"))
	}
	versions := index.Entries[want.Name]
	at := slices.IndexFunc(versions, func(e indexEntry) bool { return sameVersion(e.Version, want.Version) && len(e.URLs) > 0 })
	switch {
	case len(versions) == 0:
		return nil, mark(kube.ErrChartNotFound, errors.New("it has no chart of that name"))
	case at < 0:
		return nil, mark(kube.ErrChartNotFound, fmt.Errorf("it has no such version; its latest is %s", versions[0].Version))
	}
	location, err := base.Parse(versions[at].URLs[0])
	if err != nil {
		return nil, fmt.Errorf("read its index: %w", err)
	}
	// Credentials are for the repository, and not for wherever its index points.
	if location.Host != base.Host || location.Scheme != base.Scheme {
		want.Username, want.Password = "", ""
	}
	if location.Scheme == registry.OCIScheme {
		return f.pull(ctx, location, want)
	}
	if data, err = f.get(ctx, location, want); err != nil {
		return nil, err
	}
	sum := sha256.Sum256(data)
	if digest := strings.TrimPrefix(versions[at].Digest, "sha256:"); digest != "" && !strings.EqualFold(digest, hex.EncodeToString(sum[:])) {
		return nil, errors.New("the download does not match the SHA-256 in its index")
	}
	return data, nil
}

func (f *fetcher) get(ctx context.Context, location *url.URL, want kube.Chart) ([]byte, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, location.String(), nil)
	if err != nil {
		return nil, err
	}
	if want.Username != "" || want.Password != "" {
		request.SetBasicAuth(want.Username, want.Password)
	}
	silence := time.AfterFunc(answerTimeout, func() { cancel(fmt.Errorf("no answer in %s", answerTimeout)) })
	response, err := (&http.Client{Transport: f.transport}).Do(request)
	silence.Stop()
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, byStatus(response.StatusCode, fmt.Errorf("%s answers %s", location.Path, response.Status))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxDownload+1))
	if len(data) > maxDownload {
		return nil, mark(kube.ErrChartNotFound, fmt.Errorf("%s is larger than %d MiB", location.Path, maxDownload>>20))
	}
	return data, err
}

func byStatus(status int, err error) error {
	if status == http.StatusNotFound || status == http.StatusUnauthorized || status == http.StatusForbidden {
		return mark(kube.ErrChartNotFound, err)
	}
	return err
}

func (f *fetcher) fromRegistry(ctx context.Context, base *url.URL, want kube.Chart) ([]byte, error) {
	location := base.JoinPath(want.Name)
	location.Path += ":" + want.Version
	return f.pull(ctx, location, want)
}

func (f *fetcher) pull(ctx context.Context, location *url.URL, want kube.Chart) ([]byte, error) {
	options := []registry.ClientOption{
		registry.ClientOptHTTPClient(&http.Client{Transport: boundTransport{ctx: ctx, next: f.transport, troubled: new(atomic.Bool)}}),
		registry.ClientOptBasicAuth(want.Username, want.Password),
		registry.ClientOptEnableCache(true),
	}
	// As container runtimes do.
	if address, err := netip.ParseAddr(location.Hostname()); location.Hostname() == "localhost" || err == nil && address.IsLoopback() {
		options = append(options, registry.ClientOptPlainHTTP())
	}
	client, err := registry.NewClient(options...)
	if err != nil {
		return nil, err
	}
	result, err := client.Pull(location.Host + location.Path)
	if refusal, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		return nil, byStatus(refusal.StatusCode, err)
	} else if errors.Is(err, errdef.ErrNotFound) || errors.Is(err, errdef.ErrInvalidReference) {
		return nil, mark(kube.ErrChartNotFound, err)
	} else if err != nil {
		return nil, err
	}
	return result.Chart.Data, nil
}

func sameVersion(a, b string) bool { return strings.TrimPrefix(a, "v") == strings.TrimPrefix(b, "v") }
