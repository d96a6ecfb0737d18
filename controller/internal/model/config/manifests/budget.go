package manifests

import (
	"bytes"
	"cmp"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// The limits of all of a cluster's manifests together.
const (
	// MaxSize is that of their text: the spec travels in one message, and is kept in every backup.
	MaxSize = 16 << 20
	// maxRead also counts what is read and not kept, such as a base that several overlays use.
	maxRead   = 4 * MaxSize
	maxFiles  = 50_000
	maxValues = 3_000_000
	// maxKustomized is the most objects that all kustomizations may read.
	maxKustomized = 10_000
)

// maxSeparators bounds the parser's memory, which holds a whole document before any value can be counted.
const maxSeparators = 1_500_000

// Reader reads the manifests of one cluster, within limits that they share. Its zero value is ready.
type Reader struct {
	size, read, files, values, kustomized int
	// over is the first limit that was passed.
	over error
}

// Exhausted reports whether a limit was passed, so that reading on is of no use.
func (r *Reader) Exhausted() bool { return r.over != nil }

// spend adds to one of the reader's counts, and returns the first limit that was passed.
func (r *Reader) spend(count *int, n, limit int, what string) error {
	if *count += n; *count > limit {
		return r.stop("the manifests are over the limit of %s", what)
	}
	return r.over
}

func (r *Reader) stop(format string, args ...any) error {
	if r.over == nil {
		r.over = finding.FileTooLarge.Errorf(format, args...)
	}
	return r.over
}

func (r *Reader) countFile() error {
	return r.spend(&r.files, 1, maxFiles, "50,000 files and folders")
}

// parse counts a text and its values. The findings are its mistakes, and the error is a limit.
func (r *Reader) parse(data []byte) ([]*yamldoc.Node, finding.List, error) {
	if err := r.spend(&r.read, len(data), maxRead, "64 MiB of files read"); err != nil {
		return nil, nil, err
	}
	for document := range bytes.SplitSeq(data, []byte("\n---")) {
		separators := 0
		for _, mark := range []string{"\n", ",", "[", "{", "- "} {
			separators += bytes.Count(document, []byte(mark))
		}
		if separators > maxSeparators {
			return nil, nil, r.stop("a document is over the limit of 1,500,000 lines and list items")
		}
	}
	documents, found := yamldoc.ParseAll(data)
	if last := len(found) - 1; last >= 0 && yamldoc.Unbounded(found[last]) {
		return nil, nil, r.stop("line %d: %s", found[last].GetLine(), found[last].GetMessage())
	}
	values, size := weigh(&yamldoc.Node{Items: documents})
	// Aliases can make a text stand for more than its own size.
	return documents, found, cmp.Or(r.spend(&r.values, values, maxValues, "3,000,000 values"), r.spend(&r.read, max(size-len(data), 0), maxRead, "64 MiB of files read"))
}

func weigh(n *yamldoc.Node) (values, size int) {
	values, size = 1, len(n.Text)
	add := func(child *yamldoc.Node) {
		v, s := weigh(child)
		values, size = values+v, size+s
	}
	for _, item := range n.Items {
		add(item)
	}
	for _, f := range n.Fields {
		add(f.Value)
	}
	return values, size
}
