package record

import hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"

// KnowsOSUpdateDefault reports whether the current revision was applied with OS updates on by default.
// The first release stored `os_updates: false` as unset, and did not record who planned a revision.
func KnowsOSUpdateDefault(r *hkctlv1.Record) bool { return Current(r).GetPlannedBy() != "" }
