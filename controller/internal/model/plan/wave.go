package plan

import (
	"slices"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// NoteWave says, below the last of a plan's new servers, that hkctl does not wait for the first before it orders the others.
// Which names them, such as "servers".
func NoteWave(changes []*hkctlv1.Change, which string) {
	made := slices.DeleteFunc(slices.Clone(changes), func(c *hkctlv1.Change) bool { return c.GetKind() != KindServer || c.GetDisruption() != create })
	if len(made) < 2 {
		return
	}
	last := made[len(made)-1]
	last.Lines = append(last.Lines,
		"the new "+which+" are ordered together, and are billed even if the first never answers",
		"one that has not joined is given back if the first is lost, or if the file no longer asks for it")
}
