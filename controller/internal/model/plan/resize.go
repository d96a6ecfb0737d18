package plan

import (
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// ResizeHold is how long after an apply with a resize the controller takes no other file.
const ResizeHold = 2 * time.Minute

// IsResize reports whether a change gives a sole control plane another type, which hkctl does itself.
func IsResize(change *hkctlv1.Change) bool {
	return change.GetKind() == KindServer && change.GetDisruption() == reboot
}
