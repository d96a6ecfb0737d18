package setting

import "strings"

// Outcome is what an import does with a setting.
type Outcome int

// The outcomes.
const (
	Carried Outcome = iota + 1
	NotNeeded
	Unsupported
)

// Entry gives several settings one outcome.
type Entry struct {
	Outcome Outcome
	// Why explains any outcome but Carried.
	Why string
	// Names are dotted paths without list indexes, separated by white space.
	Names string
}

// Carry is the entry of settings that are carried over.
func Carry(names string) Entry { return Entry{Outcome: Carried, Names: names} }

// Needless is the entry of settings that have no job in hkctl.
func Needless(why, names string) Entry { return Entry{Outcome: NotNeeded, Why: why, Names: names} }

// Lacking is the entry of settings that hkctl has nothing like.
func Lacking(why, names string) Entry { return Entry{Outcome: Unsupported, Why: why, Names: names} }

// Table holds the outcome of every setting that a tool has.
type Table map[string]Entry

// NewTable indexes entries by name.
func NewTable(entries ...Entry) Table {
	table := Table{}
	for _, entry := range entries {
		for name := range strings.FieldsSeq(entry.Names) {
			table[name] = entry
		}
	}
	return table
}

// Lookup finds a setting's entry, or that of the nearest setting around it that is left out whole.
func (t Table) Lookup(name string) (Entry, bool) {
	if entry, ok := t[name]; ok {
		return entry, true
	}
	for i := strings.LastIndex(name, "."); i > 0; i = strings.LastIndex(name[:i], ".") {
		if entry, ok := t[name[:i]]; ok && entry.Outcome != Carried {
			return entry, true
		}
	}
	return Entry{}, false
}

func (t Table) holdsUnder(name string) bool {
	for other := range t {
		if strings.HasPrefix(other, name+".") {
			return true
		}
	}
	return false
}

// FixedNames is why no setting about servers' names carries over.
const FixedNames = "nodes get new names that start with CLUSTER-POOL-; update whatever picks a node by its name"
