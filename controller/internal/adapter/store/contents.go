package store

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/model/content"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Contents is a folder with the parts of the specs that the record names. They hold
// secrets, so it is not the folder that nodes download from.
type Contents struct{ files blobs.Store }

// Source reads the folder.
func (c Contents) Source() content.Source {
	return func(sum string) ([]byte, error) {
		file, err := c.files.Open(sum)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, content.ErrMissing
		} else if err != nil {
			return nil, err
		}
		defer file.Close()
		return io.ReadAll(file)
	}
}

// Fill copies from a source what the folder lacks of the named specs. One that fails does not stop the others.
func (c Contents) Fill(names []*hkctlv1.Content, from content.Source) error {
	var failures []error
	for _, name := range names {
		failures = append(failures, c.fill(name, from))
	}
	return errors.Join(failures...)
}

func (c Contents) fill(name *hkctlv1.Content, from content.Source) error {
	sums, err := c.Source().Or(from).Sums(name)
	if err != nil {
		return err
	}
	for _, sum := range sums {
		if c.files.Has(sum) {
			continue
		}
		part, err := from(sum)
		if err == nil {
			err = c.files.Put(sum, bytes.NewReader(part))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keep stores the specs of a record's own revisions.
func (c Contents) keep(r *hkctlv1.Record) error {
	return c.Fill(record.Contents(&hkctlv1.Record{Revisions: r.GetRevisions()}), record.Parts(r))
}

// prune deletes what a saved record does not name. What it cannot delete now goes with the next revision.
func (c Contents) prune(r *hkctlv1.Record) {
	needed := map[string]bool{}
	for _, name := range record.Contents(r) {
		sums, err := c.Source().Sums(name)
		if err != nil && !errors.Is(err, content.ErrMissing) {
			return
		}
		for _, sum := range sums {
			needed[sum] = true
		}
	}
	entries, _ := os.ReadDir(string(c.files))
	for _, entry := range entries {
		if !needed[entry.Name()] {
			_ = os.Remove(filepath.Join(string(c.files), entry.Name()))
		}
	}
}
