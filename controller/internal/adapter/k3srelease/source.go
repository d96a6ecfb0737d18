// Package k3srelease finds the release that a k3s channel names, and its checksums.
// It uses k3s's channel server and plain downloads, never GitHub's rate-limited API.
package k3srelease

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/k3sversion"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	defaultChannels = "https://update.k3s.io/v1-release/channels"

	requestTimeout = 10 * time.Second
	attempts       = 2
	// maxChecksums is many times the few lines of a real file.
	maxChecksums = 64 << 10
)

var errNotFound = errors.New("not found")

// Source is where k3s's releases come from. Its zero value is k3s's own servers.
type Source struct {
	// Channels is the base of <base>/<channel>, which redirects to a release.
	Channels string
	// Downloads is the base of <base>/<version>/<asset>.
	Downloads string
	Transport http.RoundTripper
}

// Resolve returns the release that a channel or a release's name stands for.
func (s Source) Resolve(ctx context.Context, requested string) (*hkctlv1.K3SRelease, error) {
	release := &hkctlv1.K3SRelease{Requested: requested, Version: requested}
	var err error
	if _, exact := k3sversion.Parse(requested); !exact {
		if release.Version, err = s.Channel(ctx, requested); err != nil {
			return nil, err
		}
	}
	if release.Sha256Amd64, err = s.checksum(ctx, release.Version, "sha256sum-amd64.txt", k3sversion.Binary(hkctlv1.Arch_ARCH_AMD64)); err != nil {
		return nil, err
	}
	if release.Sha256Arm64, err = s.checksum(ctx, release.Version, "sha256sum-arm64.txt", k3sversion.Binary(hkctlv1.Arch_ARCH_ARM64)); err != nil {
		return nil, err
	}
	return release, nil
}

// Channel returns the name of the release that a channel points to now.
func (s Source) Channel(ctx context.Context, channel string) (string, error) {
	address := strings.TrimRight(cmp.Or(s.Channels, defaultChannels), "/") + "/" + url.PathEscape(channel)
	client := s.client()
	// A mirror may redirect more than once. The release's own page is not needed.
	client.CheckRedirect = func(next *http.Request, via []*http.Request) error {
		if _, found := k3sversion.Parse(path.Base(next.URL.Path)); found || len(via) > 5 {
			return http.ErrUseLastResponse
		}
		return nil
	}
	header, _, err := get(ctx, client, address)
	if err != nil && !errors.Is(err, errNotFound) {
		return "", finding.K3sReleaseUnreachable.Errorf("cannot look up the k3s channel %q: %v", channel, err)
	}
	if target, err := url.Parse(header.Get("Location")); err == nil {
		if _, found := k3sversion.Parse(path.Base(target.Path)); found {
			return path.Base(target.Path), nil
		}
	}
	return "", finding.K3sReleaseUnknown.Errorf("k3s has no channel %q", channel)
}

func (s Source) checksum(ctx context.Context, version, file, asset string) (string, error) {
	_, body, err := get(ctx, s.client(), k3sversion.FileURL(s.Downloads, version, file))
	if errors.Is(err, errNotFound) {
		return "", finding.K3sReleaseUnknown.Errorf("k3s has no release %s (%s is missing)", version, file)
	} else if err != nil {
		return "", finding.K3sReleaseUnreachable.Errorf("cannot read %s of k3s %s: %v", file, version, err)
	}
	for line := range strings.Lines(body) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == asset {
			if sum, err := hex.DecodeString(fields[0]); err == nil && len(sum) == sha256.Size {
				return hex.EncodeToString(sum), nil
			}
		}
	}
	return "", finding.K3sReleaseUnreachable.Errorf("%s of k3s %s holds no checksum for %s", file, version, asset)
}

func (s Source) client() *http.Client {
	return &http.Client{Transport: s.Transport, Timeout: requestTimeout}
}

func get(ctx context.Context, client *http.Client, address string) (header http.Header, body string, err error) {
	for range attempts {
		if header, body, err = getOnce(ctx, client, address); err == nil || errors.Is(err, errNotFound) {
			break
		}
	}
	return header, body, err
}

func getOnce(ctx context.Context, client *http.Client, address string) (http.Header, string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, "", err
	}
	reply, err := client.Do(request)
	if err != nil {
		return nil, "", err
	}
	defer reply.Body.Close()
	switch {
	case reply.StatusCode == http.StatusNotFound:
		return nil, "", errNotFound
	case reply.StatusCode >= http.StatusBadRequest:
		return nil, "", fmt.Errorf("%s answered with status %d", request.URL.Host, reply.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, maxChecksums))
	return reply.Header, plaintext.Decode(body), err
}
