package assets

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/klauspost/compress/zstd"
)

// ociIndex is the part of an OCI layout's index.json that names its images.
type ociIndex struct {
	Manifests []struct {
		Annotations struct {
			Name string `json:"io.containerd.image.name"`
			Ref  string `json:"org.opencontainers.image.ref.name"`
		} `json:"annotations"`
	} `json:"manifests"`
}

// ArchivedImages reads a whole image archive, in docker's or the OCI layout, and returns its images' names.
func ArchivedImages(file string) (names []string, err error) {
	err = readArchive(file, func(content io.Reader) error {
		if names, err = imageNames(tar.NewReader(content)); err != nil {
			return fmt.Errorf("%s is not a whole image archive (%w); give what `docker save` writes, plain or compressed with gzip or zstd", file, err)
		}
		return nil
	})
	return names, err
}

// ExpandArchive copies an image archive without its compression.
func ExpandArchive(file, to string) error {
	return readArchive(file, func(content io.Reader) error { return save(to, content, 0o644) })
}

func readArchive(file string, use func(io.Reader) error) error {
	f, err := openRegular(file)
	if err != nil {
		return fmt.Errorf("read the image archive: %w", err)
	}
	defer f.Close()
	content := bufio.NewReader(f)
	magic, _ := content.Peek(4) // A shorter file fails as a tar.
	switch {
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		expanded, err := gzip.NewReader(content)
		if err != nil {
			return fmt.Errorf("read the image archive %s: %w", file, err)
		}
		return use(expanded)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		expanded, err := zstd.NewReader(content)
		if err != nil {
			return fmt.Errorf("read the image archive %s: %w", file, err)
		}
		defer expanded.Close()
		return use(expanded)
	}
	return use(content)
}

func imageNames(archive *tar.Reader) ([]string, error) {
	var docker []imageManifest
	var oci ociIndex
	for {
		entry, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		switch path.Clean(entry.Name) {
		case "manifest.json":
			err = json.NewDecoder(archive).Decode(&docker)
		case "index.json":
			err = json.NewDecoder(archive).Decode(&oci)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", entry.Name, err)
		}
	}
	var names []string
	for _, image := range docker {
		names = append(names, image.RepoTags...)
	}
	for _, image := range oci.Manifests {
		names = append(names, image.Annotations.Name, image.Annotations.Ref)
	}
	slices.Sort(names)
	if names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" }); len(names) == 0 {
		return nil, errors.New("it names no image")
	}
	return names, nil
}

// openRegular refuses a folder, and a pipe, which could be read only once.
func openRegular(file string) (*os.File, error) {
	info, err := os.Stat(file)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", file)
	}
	return os.Open(file)
}

func save(file string, content io.Reader, mode os.FileMode) error {
	f, err := os.OpenFile(file, os.O_CREATE|os.O_WRONLY|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}
