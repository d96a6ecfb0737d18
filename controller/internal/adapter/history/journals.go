package history

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/base/ring"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// All journals together stay near journalsBytes, and no node's passes journalBytes.
	journalsBytes = 512 << 20
	journalBytes  = 4 << 20
	// The journals of departed nodes are kept for a while, since they may say why the node went.
	departedFor  = 7 * 24 * time.Hour
	departedKept = 32
)

type journalRing = ring.Ring[hkctlv1.JournalEntry, *hkctlv1.JournalEntry]

// Journals holds the controller's copy of each node's journal.
type Journals struct {
	dir   string
	locks [64]sync.Mutex
}

// NewJournals keeps journals in the controller's state folder.
func NewJournals(dir string) *Journals { return &Journals{dir: filepath.Join(dir, folder, "journals")} }

func (j *Journals) hold(node string) (journalRing, func()) {
	hash := fnv.New32a()
	hash.Write([]byte(node))
	lock := &j.locks[hash.Sum32()%uint32(len(j.locks))]
	lock.Lock()
	return journalRing(filepath.Join(j.dir, filepath.Base(node), "journal")), lock.Unlock
}

// Open prepares a node's journal for appending, and returns what it holds.
func (j *Journals) Open(node string) ([]*hkctlv1.JournalEntry, error) {
	r, release := j.hold(node)
	defer release()
	return r.Open()
}

// Append adds to the journal of one node of so many.
func (j *Journals) Append(node string, entries []*hkctlv1.JournalEntry, nodes int) error {
	r, release := j.hold(node)
	defer release()
	return r.Append(entries, min(journalBytes, journalsBytes/int64(max(nodes, 1))))
}

// Query returns the stored entries that match, or fs.ErrNotExist if the node never sent any.
func (j *Journals) Query(node string, query *hkctlv1.LogQuery) ([]*hkctlv1.JournalEntry, error) {
	r, release := j.hold(node)
	defer release()
	entries, err := r.Read()
	if err != nil {
		return nil, fmt.Errorf("read the journal of %s: %w", node, err)
	}
	if len(entries) == 0 {
		return nil, fs.ErrNotExist
	}
	entries = slices.DeleteFunc(entries, func(entry *hkctlv1.JournalEntry) bool { return !matches(query, entry) })
	if lines := int(query.GetLines()); lines > 0 {
		entries = entries[max(len(entries)-lines, 0):]
	}
	return entries, nil
}

func matches(query *hkctlv1.LogQuery, entry *hkctlv1.JournalEntry) bool {
	if query.GetSince() != nil && entry.GetTime().AsTime().Before(query.GetSince().AsTime()) {
		return false
	}
	return len(query.GetUnits()) == 0 || slices.ContainsFunc(query.GetUnits(), func(unit string) bool {
		return unit == entry.GetUnit() || unit == strings.TrimSuffix(entry.GetUnit(), ".service")
	})
}

// Prune removes the journals of nodes that left the cluster, but for the latest few.
func (j *Journals) Prune(member func(node string) bool, now time.Time) error {
	folders, err := os.ReadDir(j.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	written := map[string]time.Time{}
	var departed []string
	for _, f := range folders {
		if member(f.Name()) {
			continue
		}
		departed = append(departed, f.Name())
		if info, err := os.Stat(filepath.Join(j.dir, f.Name(), "journal")); err == nil {
			written[f.Name()] = info.ModTime()
		}
	}
	slices.SortFunc(departed, func(a, b string) int { return written[b].Compare(written[a]) })
	for i, node := range departed {
		if i >= departedKept || now.Sub(written[node]) > departedFor {
			if err := os.RemoveAll(filepath.Join(j.dir, node)); err != nil {
				return err
			}
		}
	}
	return nil
}
