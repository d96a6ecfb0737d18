package archive

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

// Extension ends the name of an archive's file.
const Extension = ".tar.gz.age"

// Kind says why a backup was made.
type Kind string

// The kinds. Only manual backups are kept for ever.
const (
	Manual    Kind = "manual"
	Scheduled Kind = "scheduled"
	Upgrade   Kind = "upgrade"
	Apply     Kind = "apply"
	Rotation  Kind = "rotation"
	Revoke    Kind = "revoke"
	Restore   Kind = "restore"
	Destroy   Kind = "destroy"
)

// Expires reports whether only the newest backups of the kind are kept. A kind that a later release adds never does.
func (k Kind) Expires() bool {
	return slices.Contains([]Kind{Scheduled, Upgrade, Apply, Rotation, Revoke, Restore, Destroy}, k)
}

const timeLayout = "20060102-150405"

var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*-(\d{8}-\d{6})-([a-z]+)$`)

// Name names a backup. The names of one cluster sort by time.
func Name(cluster string, at time.Time, kind Kind) string {
	return cluster + "-" + at.UTC().Format(timeLayout) + "-" + string(kind)
}

// ParseName returns what a backup's name says. A name that parses is safe in a path.
func ParseName(name string) (at time.Time, kind Kind, ok bool) {
	match := namePattern.FindStringSubmatch(name)
	if match == nil {
		return time.Time{}, "", false
	}
	at, err := time.Parse(timeLayout, match[1])
	return at, Kind(match[2]), err == nil
}

// ClusterOf returns the name of the cluster in a backup's name that parses.
func ClusterOf(name string) string {
	return name[:strings.LastIndex(name, "-")-len(timeLayout)-1]
}

// Expired returns those of the names, given oldest first, that are beyond the newest few of their kind.
func Expired(names []string, keep int) []string {
	left := map[Kind]int{}
	for _, name := range names {
		_, kind, _ := ParseName(name)
		left[kind]++
	}
	var expired []string
	for _, name := range names {
		if _, kind, _ := ParseName(name); kind.Expires() && left[kind] > max(keep, 1) {
			expired = append(expired, name)
			left[kind]--
		}
	}
	return expired
}
