package record

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hkctl/hkctl/controller/internal/model/content"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// A record has three forms. In memory, each revision has its whole spec. Packed, as it
// is stored, it only names them. A bundle, for a backup or a peer, is packed and carries the parts.

// MaxBundleBytes holds the history's contents and several of the largest specs.
const MaxBundleBytes = 256 << 20

// contentsFormat is the first format with a history, and with specs outside the record.
const contentsFormat = 2

// Seal names the content of each revision, and enters new revisions in the history.
// It reads no spec that the previous record, which may be nil, has too.
func Seal(r, previous *hkctlv1.Record) {
	if r.GetFormat() < contentsFormat {
		return
	}
	for _, revision := range r.GetRevisions() {
		same := func(known *hkctlv1.Revision) bool {
			return known.GetContent() != nil && bytes.Equal(known.GetSpec(), revision.GetSpec())
		}
		if i := slices.IndexFunc(previous.GetRevisions(), same); i >= 0 {
			revision.Content = previous.GetRevisions()[i].GetContent()
		} else {
			revision.Content, _ = content.Split(revision.GetSpec())
		}
	}
	r.History = History(r)
}

// Packed returns the record without the specs that it names. It shares all else with r.
func Packed(r *hkctlv1.Record) *hkctlv1.Record {
	packed := shallow(r, new(hkctlv1.Record))
	packed.Revisions = slices.Clone(r.GetRevisions())
	for i, revision := range packed.GetRevisions() {
		if revision.GetContent() != nil {
			packed.Revisions[i] = shallow(revision, new(hkctlv1.Revision))
			packed.Revisions[i].Spec = nil
		}
	}
	return packed
}

func shallow[M proto.Message](from, to M) M {
	from.ProtoReflect().Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		to.ProtoReflect().Set(field, value)
		return true
	})
	to.ProtoReflect().SetUnknown(from.ProtoReflect().GetUnknown())
	return to
}

// Clone is a deep copy of all but the specs' text, which is never changed in place.
func Clone(r *hkctlv1.Record) *hkctlv1.Record {
	clone := proto.CloneOf(Packed(r))
	for i, revision := range r.GetRevisions() {
		clone.Revisions[i].Spec = revision.GetSpec()
	}
	return clone
}

// Bundle returns the packed record with the parts of its revisions, and of as much of its history as the source has.
func Bundle(r *hkctlv1.Record, history content.Source) *hkctlv1.Record {
	bundle, from := Packed(r), Parts(r).Or(history)
	bundle.Contents = content.Parts{}
	for _, name := range Contents(r) {
		sums, _ := from.Sums(name) // An earlier revision that is lost must not stop a backup.
		for _, sum := range sums {
			if _, have := bundle.Contents[sum]; have {
				continue
			}
			if part, err := from.Read(sum); err == nil {
				bundle.Contents[sum] = part
			}
		}
	}
	return bundle
}

// Unbundle gives a bundle's revisions their specs.
func Unbundle(r *hkctlv1.Record) error {
	return Unpack(r, nil, content.Parts(r.GetContents()).Source())
}

// Unpack gives a packed record's revisions their specs: those of a known record, which may be nil, or else the source's.
func Unpack(r, known *hkctlv1.Record, from content.Source) (err error) {
	if r.GetFormat() > Format {
		return nil // NewView refuses it, and says why.
	}
	for _, revision := range r.GetRevisions() {
		if revision.GetContent() == nil {
			continue
		}
		for _, other := range slices.Concat(known.GetRevisions(), r.GetRevisions()) {
			if len(other.GetSpec()) > 0 && proto.Equal(other.GetContent(), revision.GetContent()) {
				revision.Spec = other.GetSpec()
			}
		}
		if len(revision.GetSpec()) > 0 {
			continue
		}
		if revision.Spec, err = from.Join(revision.GetContent()); err != nil {
			return fmt.Errorf("the spec of revision %d: %w", revision.GetNumber(), err)
		}
	}
	return nil
}

// Parts is a source of the parts of a record's own revisions. It splits them at its first use.
func Parts(r *hkctlv1.Record) content.Source {
	split := sync.OnceValue(func() content.Parts {
		all := content.Parts{}
		for _, revision := range r.GetRevisions() {
			if _, have := all[revision.GetContent().GetSha256()]; !have && revision.GetContent() != nil {
				_, parts := content.Split(revision.GetSpec())
				maps.Copy(all, parts)
			}
		}
		return all
	})
	return func(sum string) ([]byte, error) { return split().Source()(sum) }
}

// Contents names the specs of a record's revisions and of its history.
func Contents(r *hkctlv1.Record) []*hkctlv1.Content {
	var names []*hkctlv1.Content
	for _, revision := range r.GetRevisions() {
		names = append(names, revision.GetContent())
	}
	for _, entry := range r.GetHistory() {
		names = append(names, entry.GetContent())
	}
	return slices.DeleteFunc(names, func(name *hkctlv1.Content) bool { return name == nil })
}

// SameContents reports whether two records, of which either may be nil, name the same specs.
func SameContents(a, b *hkctlv1.Record) bool {
	return slices.EqualFunc(Contents(a), Contents(b), func(a, b *hkctlv1.Content) bool { return a.GetSha256() == b.GetSha256() })
}
