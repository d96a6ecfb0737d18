// Package record reads the cluster record: its parsed specs, its nodes by
// ID, and the addresses that follow from it.
package record

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// Format is the newest version of the record that this build reads. An apply raises the record to it.
const Format = 2

// The shared record is compressed, and must fit one Secret.
const (
	// MaxSharedBytes is a Secret's limit, less room for the rest.
	MaxSharedBytes = 1<<20 - 4<<10
	// BaseBytes is room for all but nodes and losses: keys, credentials, the history, the list of backups.
	BaseBytes = 96 << 10
	// NodeBytes and VolumeBytes are the most that one adds, with its task in a rollout.
	NodeBytes, VolumeBytes = 224, 48
)

// View is one version of the record. Nothing in it may be changed.
type View struct {
	*hkctlv1.Record
	// Spec is the current revision's.
	Spec *spec.Cluster

	specs   map[uint64]*parsedSpec
	sorted  []*hkctlv1.NodeRecord
	byID    map[node.ID]*hkctlv1.NodeRecord
	holders map[node.SlotID]*hkctlv1.NodeRecord
}

// NewView indexes a record, reusing the specs that the previous view, if any, has parsed.
func NewView(r *hkctlv1.Record, previous *View) (*View, error) {
	format := version.Format{Of: "the cluster record", Newest: Format, IfNewer: "use a newer hkctl", IfNone: "restore the cluster from a sound backup"}
	if err := format.Check(int(r.GetFormat())); err != nil {
		return nil, err
	}
	if len(r.GetRevisions()) == 0 {
		return nil, errors.New("the cluster record has no revision")
	}
	v := &View{Record: r, specs: map[uint64]*parsedSpec{}, byID: map[node.ID]*hkctlv1.NodeRecord{}}
	for _, revision := range r.GetRevisions() {
		parsed, err := previous.parse(revision)
		if err != nil {
			return nil, fmt.Errorf("read revision %d: %w", revision.GetNumber(), err)
		}
		v.specs[revision.GetNumber()], v.Spec = parsed, parsed.Cluster
	}
	v.sorted = slices.SortedFunc(maps.Values(r.GetNodes()), node.Compare)
	for _, n := range v.sorted {
		if node.HasMachine(n) {
			v.byID[node.IDOf(n)] = n
		}
	}
	v.holders = node.Holders(v.sorted)
	return v, nil
}

// parsedSpec is shared by the views of a record for as long as its text stays.
type parsedSpec struct {
	*spec.Cluster
	derived sync.Map
}

func (v *View) parse(revision *hkctlv1.Revision) (*parsedSpec, error) {
	if v != nil {
		if known, _ := v.Revision(revision.GetNumber()); bytes.Equal(known.GetSpec(), revision.GetSpec()) {
			return v.specs[known.GetNumber()], nil
		}
	}
	cluster, err := spec.Unmarshal(revision.GetSpec())
	return &parsedSpec{Cluster: cluster}, err
}

// Derived works a value out from a revision's spec once. The key must name all else that it depends on.
func (v *View) Derived(number uint64, key string, derive func() string) string {
	revision, _ := v.Revision(number)
	derived := &v.specs[revision.GetNumber()].derived
	value, known := derived.Load(key)
	if !known {
		value, _ = derived.LoadOrStore(key, derive())
	}
	text, _ := value.(string)
	return text
}

// Current returns the newest revision of a record.
func Current(r *hkctlv1.Record) *hkctlv1.Revision { return r.GetRevisions()[len(r.GetRevisions())-1] }

// Current returns the newest revision.
func (v *View) Current() *hkctlv1.Revision { return Current(v.Record) }

// Revision returns a revision and its spec, or the current one if the record lacks that number.
func (v *View) Revision(number uint64) (*hkctlv1.Revision, *spec.Cluster) {
	for _, revision := range v.GetRevisions() {
		if revision.GetNumber() == number {
			return revision, v.specs[number].Cluster
		}
	}
	return v.Current(), v.Spec
}

// SortedNodes returns all nodes: control planes first, then by pool and number.
func (v *View) SortedNodes() []*hkctlv1.NodeRecord { return v.sorted }

// Node returns the node of a name, or nil.
func (v *View) Node(name string) *hkctlv1.NodeRecord { return v.GetNodes()[name] }

// NodeWithID returns the node of an ID, or nil unless its machine still exists.
func (v *View) NodeWithID(id node.ID) *hkctlv1.NodeRecord { return v.byID[id] }

// Holder returns the node whose server has the use of what a slot owns, or nil.
func (v *View) Holder(slot node.SlotID) *hkctlv1.NodeRecord { return v.holders[slot] }

// Predecessor returns the node that another replaces, for as long as its server exists, or nil.
func (v *View) Predecessor(n *hkctlv1.NodeRecord) *hkctlv1.NodeRecord {
	if holder := v.Holder(node.SlotIDOf(n)); holder != nil && node.IsOlder(holder, n) {
		return holder
	}
	return nil
}

// LacksFloatingIP is true while a node's floating IP, such as one of the user's, has yet to come free.
func (v *View) LacksFloatingIP(n *hkctlv1.NodeRecord) bool {
	pool, _ := v.Spec.Pool(n.GetPool())
	return pool.HasFloatingIP() && len(n.GetServer().GetFloatingIps()) == 0 && v.Predecessor(n) == nil
}

// ControlPlanes returns the control planes whose machines exist.
func (v *View) ControlPlanes() []*hkctlv1.NodeRecord {
	return node.ControlPlanes(v.sorted, node.HasMachine)
}

// Members returns the control planes that have joined etcd and not left it, whether or not they still exist.
func (v *View) Members() []*hkctlv1.NodeRecord { return node.ControlPlanes(v.sorted, node.HasJoined) }

// NATServers returns the NAT nodes, those that are leaving or gone included.
func (v *View) NATServers() []*hkctlv1.NodeRecord {
	return slices.DeleteFunc(slices.Clone(v.sorted), node.RunsK3s)
}

// Founded reports whether etcd has been founded and its identity recorded.
func (v *View) Founded() bool { return v.GetFounding().GetKubeSystemUid() != "" }

// NextSequence follows the clock, so that a record restored from a backup soon
// outranks what agents hold from the time after it.
func NextSequence(previous uint64, now time.Time) uint64 {
	return max(previous+1, uint64(max(now.UnixMilli(), 0)))
}

// DropUnusedRevisions removes the earlier revisions that no node runs or may be put back to.
func DropUnusedRevisions(r *hkctlv1.Record) {
	used := map[uint64]bool{}
	for _, node := range r.GetNodes() {
		used[node.GetRevision()] = true
	}
	for _, task := range r.GetRollout().GetTasks() {
		used[task.GetFromRevision()], used[task.GetToRevision()] = true, true
	}
	used[Current(r).GetNumber()] = true
	r.Revisions = slices.DeleteFunc(r.Revisions, func(revision *hkctlv1.Revision) bool { return !used[revision.GetNumber()] })
}

// Retry begins an attempt like an apply's, except that it powers no server on, and returns its number.
func Retry(r *hkctlv1.Record) uint64 {
	if r.Attempt++; r.GetPoweredAttempt() == r.GetAttempt()-1 {
		r.PoweredAttempt++
	}
	return r.GetAttempt()
}
