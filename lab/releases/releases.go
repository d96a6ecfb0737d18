// Package releases is a stand-in for k3s's channel server and release downloads.
package releases

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/mod/semver"

	"github.com/hkctl/hkctl/lab/machine"
)

// The paths to add to the handler's address for hkctl's overrides.
const (
	ChannelsPath  = "/k3s/channels"
	DownloadsPath = "/k3s/releases/download"
)

// Source returns the k3s program of a release.
type Source func(version string, arch machine.Arch) (machine.Asset, error)

// Server serves releases, and channels that name the newest: stable, latest, and one for each minor.
type Server struct {
	http.Handler
	// Versions lists the releases, oldest first.
	Versions []string

	mu       sync.Mutex
	channels map[string]string
}

// SetChannel points a channel at a release.
func (s *Server) SetChannel(channel, version string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.channels[channel] = version
}

// Handler returns a server that asks source for each program once, when first needed.
func Handler(versions []string, source Source) *Server {
	mux := http.NewServeMux()
	// Semantic versioning ignores the suffix that tells k3s1 from k3s2.
	versions = slices.SortedFunc(slices.Values(versions), func(a, b string) int { return cmp.Or(semver.Compare(a, b), cmp.Compare(a, b)) })
	s := &Server{Handler: mux, Versions: versions, channels: map[string]string{}}
	for _, version := range versions {
		for _, channel := range []string{semver.MajorMinor(version), "stable", "latest"} {
			s.channels[channel] = version
		}
	}
	mux.HandleFunc("GET "+ChannelsPath+"/{channel}", func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		version, ok := s.channels[r.PathValue("channel")]
		s.mu.Unlock()
		if !ok {
			http.NotFound(w, r)
			return
		}
		http.Redirect(w, r, "/k3s/releases/tag/"+strings.ReplaceAll(version, "+", "%2B"), http.StatusFound)
	})
	mux.HandleFunc("GET /k3s/releases/tag/{version}", func(w http.ResponseWriter, r *http.Request) {
		if !slices.Contains(versions, r.PathValue("version")) {
			http.NotFound(w, r)
		}
	})
	for _, version := range versions {
		for arch, name := range map[machine.Arch]string{machine.AMD64: "k3s", machine.ARM64: "k3s-arm64"} {
			p := &program{name: name, arch: arch}
			p.load = sync.OnceValues(func() (hashed, error) { return hash(source(version, arch)) })
			download, storage := path.Join(DownloadsPath, version), path.Join("/k3s/storage", version, name)
			mux.HandleFunc("GET "+download+"/sha256sum-"+string(arch)+".txt", p.serveChecksums)
			// GitHub also sends a download on to another address.
			mux.Handle("GET "+download+"/"+name, http.RedirectHandler(storage, http.StatusFound))
			mux.HandleFunc("GET "+storage, p.serveBinary)
		}
	}
	return s
}

type program struct {
	name string
	arch machine.Arch
	load func() (hashed, error)
}

type hashed struct {
	machine.Asset
	sum []byte
}

func hash(asset machine.Asset, err error) (hashed, error) {
	if err != nil {
		return hashed{}, err
	}
	digest := sha256.New()
	err = read(asset, func(content io.ReadSeeker) error {
		_, err := io.Copy(digest, content)
		return err
	})
	return hashed{asset, digest.Sum(nil)}, err
}

func read(asset machine.Asset, use func(io.ReadSeeker) error) error {
	if asset.Path == "" {
		return use(bytes.NewReader(asset.Data))
	}
	file, err := os.Open(asset.Path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(file)
}

func (p *program) serveChecksums(w http.ResponseWriter, _ *http.Request) {
	binary, err := p.load()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	// The archive comes first, and its name starts with the binary's, as in the real file.
	archive := "k3s-airgap-images-" + string(p.arch) + ".tar.zst"
	fmt.Fprintf(w, "%x  %s\n%x  %s\n", sha256.Sum256([]byte(archive)), archive, binary.sum, p.name)
}

func (p *program) serveBinary(w http.ResponseWriter, r *http.Request) {
	binary, err := p.load()
	if err == nil {
		err = read(binary.Asset, func(content io.ReadSeeker) error {
			w.Header().Set("Content-Type", "application/octet-stream")
			http.ServeContent(w, r, p.name, time.Time{}, content)
			return nil
		})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}
