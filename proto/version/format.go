package version

import "fmt"

// Format is a stored format as this build knows it. Every reader asks it, so
// that raising a format's version never refuses what users already have.
type Format struct {
	// Of names the data in errors: "the backup".
	Of string
	// Newest is the version that this build writes.
	Newest int
	// IfNewer and IfNone say what to do about data of a later version, and of none.
	IfNewer, IfNone string
}

// Check accepts every version from 1 to the newest.
func (f Format) Check(found int) error {
	switch {
	case found < 1:
		return fmt.Errorf("%s names no format, so it is damaged or not hkctl's; %s", f.Of, f.IfNone)
	case found > f.Newest:
		return fmt.Errorf("%s has format %d, and this version reads up to %d; %s", f.Of, found, f.Newest, f.IfNewer)
	}
	return nil
}
