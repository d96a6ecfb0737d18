package spec

import (
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // A window's zone must mean the same on a laptop and on a server with no zone files.
)

// Rollout says how disruptive changes are made.
type Rollout struct {
	// How many workers may be disrupted at once. Control planes always go one at a time.
	MaxUnavailable int `json:"max_unavailable,omitzero"`
	// Whether a node's pods are evicted before it is disrupted. If false, it is only cordoned.
	Drain Toggle `json:"drain,omitzero"`
	// How long a drain may take before the rollout stops and names what blocks it.
	DrainTimeout Duration `json:"drain_timeout,omitzero"`
	// How long each changed node must stay healthy before its turn ends. Unless set, 10 seconds for a pool's first node, and 2 for the rest.
	Soak Duration `json:"soak,omitzero"`
	// When unattended work may start. Unless set, at any time. `hkctl apply` does not wait for it.
	Window *Window `json:"window,omitzero"`
	// Whether k3s is upgraded unattended when the channel in `k3s.version` moves.
	FollowChannel bool `json:"follow_channel,omitzero"`
	// Whether operating system updates are installed, and nodes rebooted for them, unattended. Unless set, on each node that can roll back and has a second.
	OSUpdates Toggle `json:"os_updates,omitzero"`
	// Replacing dead workers unattended.
	ReplaceDeadWorkers ReplaceDeadWorkers `json:"replace_dead_workers,omitzero"`
}

// ReplaceDeadWorkers says when a dead static worker is replaced.
type ReplaceDeadWorkers struct {
	// Whether to replace them. Unless set, true if this section is written.
	Enabled bool `json:"enabled,omitzero"`
	// How long a worker must have been dead.
	After Duration `json:"after,omitzero"`
	// The most replacements in any hour.
	MaxPerHour int `json:"max_per_hour,omitzero"`
}

// Window is a weekly maintenance window.
type Window struct {
	// The days on which it opens. Unless set, every day.
	Days []Weekday `json:"days,omitzero"`
	// When it opens, as HH:MM.
	Start TimeOfDay `json:"start" required:"true"`
	// When it closes, as HH:MM. A time no later than `start` is on the next day.
	End TimeOfDay `json:"end" required:"true"`
	// The time zone, such as Europe/Berlin: UTC unless set.
	Timezone string `json:"timezone,omitzero"`
}

// Open reports whether the window is open at a time. A nil window always is.
func (w *Window) Open(now time.Time) bool {
	if w == nil {
		return true
	}
	zone, err := time.LoadLocation(w.Timezone)
	if err != nil {
		zone = time.UTC // Validation refuses an unknown zone.
	}
	now = now.In(zone)
	clock := TimeOfDay(now.Hour()*60 + now.Minute())
	if w.Start < w.End {
		return w.opensOn(now) && w.Start <= clock && clock < w.End
	}
	return w.opensOn(now) && w.Start <= clock || w.opensOn(now.AddDate(0, 0, -1)) && clock < w.End
}

func (w *Window) opensOn(day time.Time) bool {
	return len(w.Days) == 0 || slices.Contains(w.Days, Weekday(strings.ToLower(day.Format("Mon"))))
}

// Backup says when and where etcd and the cluster record are saved.
type Backup struct {
	// Whether backups are made on the schedule. Commands make theirs either way.
	Enabled Toggle `json:"enabled,omitzero"`
	// When, as a cron expression in UTC.
	Schedule string `json:"schedule,omitzero"`
	// How many backups of each kind to keep, other than those of `hkctl backup create`.
	Retention int `json:"retention,omitzero"`
	// A bucket that gets a copy of each backup. Without one, two workers keep a copy.
	S3 *S3 `json:"s3,omitzero"`
	// Public age keys (age1...) that can also decrypt backups, beside the key that hkctl makes.
	Recipients []string `json:"recipients,omitzero"`
}

// S3 is a bucket in an S3-compatible store.
type S3 struct {
	// The store's host, with a port if needed, such as fsn1.your-objectstorage.com. It may start with https://, or with http:// in place of `insecure`.
	Endpoint string `json:"endpoint" required:"true"`
	// The bucket, which must exist.
	Bucket string `json:"bucket" required:"true"`
	// The bucket's region.
	Region string `json:"region,omitzero"`
	// A folder in the bucket.
	Folder string `json:"folder,omitzero"`
	// The access key's ID.
	AccessKey Secret `json:"access_key" required:"true"`
	// The secret key.
	SecretKey Secret `json:"secret_key" required:"true"`
	// Whether to use plain HTTP.
	Insecure bool `json:"insecure,omitzero"`
	// Whether the bucket goes in the path and not in the host name.
	PathStyle bool `json:"path_style,omitzero"`
}
