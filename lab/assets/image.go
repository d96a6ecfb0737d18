package assets

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
)

// Image is a container image of one static program.
type Image struct {
	// Tag is the full reference, such as localhost/pause:lab.
	Tag string
	// Program is the file on the host, and Name what it is called in the image's /bin.
	Program, Name string
	// Aliases become links to the program in /bin.
	Aliases         []string
	Entrypoint, Cmd []string
}

type imageConfig struct {
	Architecture string `json:"architecture"`
	OS           string `json:"os"`
	Config       struct {
		Env, Entrypoint, Cmd []string
	} `json:"config"`
	RootFS struct {
		Type    string   `json:"type"`
		DiffIDs []string `json:"diff_ids"`
	} `json:"rootfs"`
}

type imageManifest struct {
	Config           string
	RepoTags, Layers []string
}

type tarEntry struct {
	header tar.Header
	body   []byte
}

// Write saves the image as a docker archive, which containerd can import.
func (im Image) Write(path string) error {
	program, err := os.ReadFile(im.Program)
	if err != nil {
		return fmt.Errorf("make image %s: %w", im.Tag, err)
	}
	entries := []tarEntry{
		{header: tar.Header{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755}},
		{header: tar.Header{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777}},
		{tar.Header{Name: "bin/" + im.Name, Mode: 0o755}, program},
	}
	for _, alias := range im.Aliases {
		if alias != im.Name {
			entries = append(entries, tarEntry{header: tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + alias, Linkname: im.Name}})
		}
	}
	layer, err := pack(entries...)
	if err != nil {
		return err
	}

	config := imageConfig{Architecture: runtime.GOARCH, OS: "linux"}
	config.Config.Env = []string{"PATH=/bin"}
	config.Config.Entrypoint, config.Config.Cmd = im.Entrypoint, im.Cmd
	config.RootFS.Type = "layers"
	config.RootFS.DiffIDs = []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}
	configJSON, err := json.Marshal(config)
	if err != nil {
		return err
	}
	manifestJSON, err := json.Marshal([]imageManifest{{"config.json", []string{im.Tag}, []string{"layer.tar"}}})
	if err != nil {
		return err
	}
	archive, err := pack(
		tarEntry{tar.Header{Name: "manifest.json", Mode: 0o644}, manifestJSON},
		tarEntry{tar.Header{Name: "config.json", Mode: 0o644}, configJSON},
		tarEntry{tar.Header{Name: "layer.tar", Mode: 0o644}, layer})
	if err != nil {
		return err
	}
	return os.WriteFile(path, archive, 0o644)
}

func pack(entries ...tarEntry) ([]byte, error) {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		e.header.Size = int64(len(e.body))
		if err := w.WriteHeader(&e.header); err != nil {
			return nil, err
		}
		if _, err := w.Write(e.body); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}
