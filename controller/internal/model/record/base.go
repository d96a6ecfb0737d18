package record

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// CheckBase returns a conflict unless the revision that a plan was made from is still the current one.
func CheckBase(r *hkctlv1.Record, base uint64) error {
	if current := Current(r); current.GetNumber() != base {
		return finding.Conflict(finding.ApplyConflict.Newf("the plan was made from revision %d, and %s has since applied revision %d", base, current.GetAuthor(), current.GetNumber()))
	}
	return nil
}
