// Package savedplan is the file that `plan --out` writes and `apply --plan` reads.
// It holds no spec: an apply plans again, and goes on only if nothing differs.
package savedplan

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/proto/version"
)

const (
	kind     = "hkctl-plan"
	format   = 1
	maxBytes = 64 << 20
)

// File is a saved plan.
type File struct {
	Kind   string `json:"kind"`
	Format int    `json:"format"`
	// ClusterFile is the path that plan was given.
	ClusterFile string `json:"cluster_file"`
	Basis
	// ByViewer is set for a plan that compared no secret.
	ByViewer bool `json:"by_viewer,omitempty"`
	// FileHash covers the cluster file with its local files, and SecretsHash its referenced secrets too.
	Salt        string `json:"salt"`
	FileHash    string `json:"file_hash"`
	SecretsHash string `json:"secrets_hash,omitempty"`
	display.Plan
	// Checksum tells a damaged file from a stale one. It is no signature.
	Checksum string `json:"checksum"`
}

// Basis is the cluster that a plan starts from. Before the first apply it has only a name.
type Basis struct {
	Cluster   string `json:"cluster"`
	ClusterID string `json:"cluster_id,omitempty"`
	Revision  uint64 `json:"base_revision"`
}

func (f File) checksum() string {
	f.Checksum = ""
	data, _ := json.Marshal(f) // It has only texts and numbers.
	return fmt.Sprintf("%x", sha256.Sum256(data))
}

// Write replaces an earlier plan, and no other file.
func (f File) Write(path string) error {
	if info, err := os.Lstat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0 && !isPlan(path)) {
		return finding.FileExists.Errorf("%s exists already, and is not a saved plan", path)
	}
	f.Kind, f.Format = kind, format
	f.Checksum = f.checksum()
	data, err := json.MarshalIndent(f, "", "  ")
	if err == nil {
		err = renameio.WriteFile(path, append(data, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(path)))
	}
	if err != nil {
		return fmt.Errorf("save the plan as %s: %w", path, withoutPath(err))
	}
	return nil
}

func isPlan(path string) bool {
	text, err := readText(path)
	return err == nil && namesKind(text)
}

// namesKind also knows a plan that was cut short.
func namesKind(text string) bool { return strings.Contains(text, `"`+kind+`"`) }

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes))
	return plaintext.Decode(data), err
}

func withoutPath(err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err
	}
	return err
}

// Read refuses by name a file that is not a whole plan of a format that this hkctl knows.
func Read(path string) (*File, error) {
	text, err := readText(path)
	if err != nil {
		return nil, finding.PlanUnreadable.Errorf("cannot read the plan %s: %v", path, withoutPath(err))
	}
	if !namesKind(text) {
		return nil, finding.PlanUnreadable.Errorf("%s is not a plan that `hkctl plan --out` saved", path)
	}
	damaged := finding.PlanUnreadable.Errorf("the plan %s is damaged, or was edited", path)
	var head struct {
		Format int `json:"format"`
	}
	if json.Unmarshal([]byte(text), &head) != nil {
		return nil, damaged
	}
	known := version.Format{Of: "the plan " + path, Newest: format, IfNewer: "apply it with the hkctl that saved it", IfNone: "save it again"}
	if err := known.Check(head.Format); err != nil {
		return nil, finding.PlanUnreadable.Errorf("%v", err)
	}
	var f File
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if decoder.Decode(&f) != nil || f.Checksum != f.checksum() {
		return nil, damaged
	}
	return &f, nil
}
