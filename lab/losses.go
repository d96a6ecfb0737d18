package lab

import "github.com/hkctl/hkctl/lab/watch"

// UnapprovedLosses returns what has been lost so far that no approved plan showed.
// The watch must have been told of each run of hkctl.
func (l *Lab) UnapprovedLosses() []watch.Loss {
	// Sim machines report as it happens.
	if machines, ok := l.backend.(interface{ Inspect() }); ok {
		machines.Inspect()
	}
	return l.Watch.Unapproved()
}
