// Package pairs is a property test of plan and apply. A seed draws two valid cluster files from the
// JSON Schema, and edits that someone makes by hand between them. The test applies the first, makes
// the edits, applies the second and destroys the cluster, in virtual time, and holds invariants 6, 8,
// 14 and 17 against the true state of the stand-ins. See docs/testing.md.
package pairs
