// Package watch holds hkctl to its promise that nothing is lost that an approved plan did not show.
//
// The stand-ins report what hkctl, its controllers, its agents and the CCM do, and the watch decides
// from their state what is a loss. It learns what was approved as a user would: from the command
// line, the cluster file and what hkctl printed. It imports nothing of the product's.
package watch

import (
	"fmt"
	"slices"
	"sync"
	"time"
)

// Kind is a kind of loss. Where a plan has a word for it, it is that word.
type Kind string

// The kinds.
const (
	Server       Kind = "server"
	Volume       Kind = "volume"
	FloatingIP   Kind = "floating-ip"
	PrimaryIP    Kind = "primary-ip"
	LoadBalancer Kind = "load-balancer"
	Backups      Kind = "backups"
	Protection   Kind = "protection"
	Route        Kind = "route"
	Label        Kind = "label"
	// Foreign is the deletion of any other resource at Hetzner that someone else made.
	Foreign Kind = "foreign"

	// Object is the deletion of a Namespace, claim, volume or custom resource definition.
	Object Kind = "object"
	// BoundVolume is the deletion of a Node to which a volume is bound.
	BoundVolume Kind = "bound-volume"

	Unmount   Kind = "mount"
	MountOver Kind = "mount-over"
	File      Kind = "file"
)

// Loss is something that applying the old file again would not undo.
type Loss struct {
	Kind Kind
	ID   string
	// What says who did what.
	What string
	At   time.Time

	// since is when the thing came to be, if it can come back under the same ID. An older approval is spent.
	since time.Time
	// resource is the ID of the resource at Hetzner that was deleted or changed, or 0.
	resource int64
	// goesWith is the ID of a server whose approved deletion covers this loss too, or 0.
	goesWith int64
	// object is the one that was deleted, or the volume that was bound.
	object KubeObject
}

func (l Loss) String() string {
	return fmt.Sprintf("%s at %s, and no approved plan showed the loss %s %s", l.What, l.At.Format(time.TimeOnly), l.Kind, l.ID)
}

// Watch is one lab's. Its zero value is ready, and it is safe for concurrent use.
type Watch struct {
	mu            sync.Mutex
	losses, taken []Loss
	runs          []*Run
	resources     map[int64]*history
	kube          kubeHistory
	// trespasses is what WritesToStrangers returns.
	trespasses []string
}

func (w *Watch) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// lose needs the lock.
func (w *Watch) lose(l Loss, format string, args ...any) {
	if l.What = fmt.Sprintf(format, args...); l.At.IsZero() {
		l.At = time.Now()
	}
	w.losses = append(w.losses, l)
}

// TakeUnapproved returns the losses that no approved plan showed and no setting grants, and that it has not returned before.
func (w *Watch) TakeUnapproved() []Loss {
	w.mu.Lock()
	defer w.mu.Unlock()
	var approvals []approval
	for _, run := range w.runs {
		approvals = append(approvals, run.approval())
	}
	losses := slices.DeleteFunc(slices.Concat(w.losses, w.strandedVolumes()), func(l Loss) bool {
		return slices.Contains(w.taken, l) || w.askedOfTheCCM(l) || w.approved(l, approvals)
	})
	w.taken = append(w.taken, losses...)
	return losses
}
