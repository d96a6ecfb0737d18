package lab

import "github.com/hkctl/hkctl/lab/watch"

// TakeLosses returns what has been lost since it was last called, and no approved plan showed.
// The watch must have been told of each run of hkctl.
func (l *Lab) TakeLosses() []watch.Loss {
	// Sim machines report as it happens.
	if machines, ok := l.backend.(interface{ Inspect() }); ok {
		machines.Inspect()
	}
	return l.Watch.TakeUnapproved()
}
