package releases_test

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab/internal/inproc"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/releases"
)

func get(t *testing.T, path string) (status int, landedOn, body string) {
	t.Helper()
	versions := []string{"v1.34.3+k3s1", "v1.33.10+k3s2", "v1.33.10+k3s1", "v1.33.4+k3s1"}
	client := http.Client{Transport: inproc.Transport(releases.Handler(versions, func(version string, arch machine.Arch) (machine.Asset, error) {
		return machine.Asset{Data: []byte(version + " for " + string(arch))}, nil
	}))}
	response, err := client.Get("http://releases.invalid" + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, response.Request.URL.Path, string(data)
}

func TestChannelsRedirectToTheirNewestRelease(t *testing.T) {
	for channel, want := range map[string]string{"stable": "/v1.34.3+k3s1", "v1.34": "/v1.34.3+k3s1", "v1.33": "/v1.33.10+k3s2"} {
		if _, got, _ := get(t, releases.ChannelsPath+"/"+channel); !strings.HasSuffix(got, want) {
			t.Errorf("%s leads to %s, want %s", channel, got, want)
		}
	}
}

func TestChecksumMatchesTheDownloadInEitherSpelling(t *testing.T) {
	for _, version := range []string{"v1.33.4+k3s1", "v1.33.4%2Bk3s1"} {
		base := releases.DownloadsPath + "/" + version
		_, _, binary := get(t, base+"/k3s-arm64")
		_, _, sums := get(t, base+"/sha256sum-arm64.txt")
		if binary != "v1.33.4+k3s1 for arm64" || !strings.Contains(sums, fmt.Sprintf("%x  k3s-arm64\n", sha256.Sum256([]byte(binary)))) {
			t.Errorf("%s: got %q with checksums %q", version, binary, sums)
		}
	}
}

func TestUnknownNamesAreNotFound(t *testing.T) {
	for _, path := range []string{
		releases.ChannelsPath + "/v1.99", releases.DownloadsPath + "/v1.34.9+k3s1/k3s", releases.DownloadsPath + "/v1.34.3+k3s1/k3s-amd64",
	} {
		if status, _, _ := get(t, path); status != http.StatusNotFound {
			t.Errorf("%s: status %d, want 404", path, status)
		}
	}
}
