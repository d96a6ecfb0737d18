// Package bundle writes a support bundle: an archive of text with the secrets taken out.
package bundle

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"io"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"
)

// Writer adds files to an archive. It is safe for concurrent use.
type Writer struct {
	root    string
	secrets []string

	mu      sync.Mutex
	zipped  *gzip.Writer
	archive *tar.Writer
	err     error
}

// New returns a writer of a .tar.gz whose files are in the folder root. It hides the secrets, longest first.
func New(to io.Writer, root string, secrets []string) *Writer {
	zipped := gzip.NewWriter(to)
	return &Writer{root: root, secrets: secrets, zipped: zipped, archive: tar.NewWriter(zipped)}
}

// unsafeName matches what could take a file out of its folder when it is unpacked.
var unsafeName = regexp.MustCompile(`^\.|[^\w.-]`)

// Add redacts a text and stores it under the path that the parts make. Close reports any error.
func (w *Writer) Add(text string, parts ...string) {
	text = Redact(text, w.secrets)
	name := ""
	for _, part := range append([]string{w.root}, parts...) {
		name = path.Join(name, unsafeName.ReplaceAllString(part, "_"))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = w.archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: int64(len(text)), ModTime: time.Now()})
	}
	if w.err == nil {
		_, w.err = io.Copy(w.archive, strings.NewReader(text))
	}
}

// Close finishes the archive.
func (w *Writer) Close() error { return errors.Join(w.err, w.archive.Close(), w.zipped.Close()) }
