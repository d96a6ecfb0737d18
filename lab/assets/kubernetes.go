package assets

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

const kubernetesReleases = "https://dl.k8s.io/release"

// KubernetesVersions lists the releases that the lab's machines carry, oldest first.
func KubernetesVersions() []string { return []string{"v1.33.4", "v1.34.3"} }

func kubernetesPrograms() []string {
	return []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kube-proxy", "kubectl"}
}

// Kubernetes returns a folder with the programs of one release, such as v1.34.3. They come from
// conda-forge where micromamba is present, and otherwise from Kubernetes' own releases.
func (c Cache) Kubernetes(ctx context.Context, version string) (string, error) {
	return c.Ensure(ctx, "kubernetes-"+version, "Kubernetes "+version, func(dir string) error {
		if _, err := exec.LookPath("micromamba"); err == nil {
			return kubernetesFromConda(ctx, version, dir)
		}
		return kubernetesFromReleases(ctx, kubernetesReleases, version, dir)
	})
}

func kubernetesFromConda(ctx context.Context, version, dir string) error {
	scratch := filepath.Join(dir, "conda")
	args := []string{"create", "--yes", "--quiet", "--no-deps", "--override-channels", "--channel", "conda-forge", "--prefix", scratch}
	for _, part := range []string{"server", "node", "client"} {
		args = append(args, "kubernetes-"+part+"=="+strings.TrimPrefix(version, "v"))
	}
	if err := Run(exec.CommandContext(ctx, "micromamba", args...)); err != nil {
		return err
	}
	for _, name := range kubernetesPrograms() {
		if err := os.Rename(filepath.Join(scratch, "bin", name), filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.RemoveAll(scratch)
}

func kubernetesFromReleases(ctx context.Context, base, version, dir string) error {
	for _, name := range kubernetesPrograms() {
		url := fmt.Sprintf("%s/%s/bin/linux/%s/%s", base, version, runtime.GOARCH, name)
		if err := downloadVerified(ctx, url, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// downloadVerified saves a program and checks it against the SHA-256 published beside it.
func downloadVerified(ctx context.Context, url, path string) error {
	var published strings.Builder
	if err := download(ctx, url+".sha256", &published); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	defer file.Close()
	sum := sha256.New()
	if err := download(ctx, url, io.MultiWriter(file, sum)); err != nil {
		return err
	}
	want, _, _ := strings.Cut(strings.TrimSpace(published.String()), " ")
	if got := hex.EncodeToString(sum.Sum(nil)); got != want {
		return fmt.Errorf("%s has SHA-256 %s, but %.64q is published; try again", url, got, want)
	}
	return file.Close()
}

func download(ctx context.Context, url string, to io.Writer) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("download %s: %s", url, resp.Status)
	}
	if _, err := io.Copy(to, resp.Body); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	return nil
}
