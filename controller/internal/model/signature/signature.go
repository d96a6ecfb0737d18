// Package signature recognises the lines that k3s logs when it cannot start or join.
package signature

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// ID is a signature's place in the table. A lower one is nearer the root cause.
type ID int

// Signature is one known failure.
type Signature struct {
	Kind finding.Kind
	// Says completes "k3s on NODE ...".
	Says string
	// Grace is how long a healthy start may keep logging it.
	Grace time.Duration
	// Doubtful marks a refusal that a server in the middle of its own start may also give, once.
	// On a node that is joining it counts when repeated, and on none does it block before Settled.
	Doubtful bool
	// WhileActive marks a line that matters even though the unit is up.
	WhileActive bool
	// Fatal marks words that mean this only in the line with which k3s gives up.
	Fatal bool
	// Fragments are alternatives. Wrappers and quoting vary by release, so none is a whole line.
	Fragments []string
	// Unless holds fragments that give a line another meaning.
	Unless []string
}

// How long a doubtful line must go on. k3s tries again every 5 to 10 seconds, so these are two sightings and three.
const (
	Repeated = 4 * time.Second
	Settled  = 12 * time.Second
)

// Get returns the signature of an ID.
func Get(id ID) Signature { return table[id] }

// All returns every signature, by ID.
func All() []Signature { return table }

// Match returns the first signature that a line shows.
func Match(line []byte) (ID, bool) {
	text := string(line)
	shows := func(fragment string) bool { return containsInOrder(text, fragment) }
	for id, signature := range table {
		if slices.ContainsFunc(signature.Fragments, shows) && !slices.ContainsFunc(signature.Unless, shows) && !slices.ContainsFunc(podsWords, shows) &&
			(!signature.Fatal || IsFatal(line)) {
			return ID(id), true
		}
	}
	return 0, false
}

// containsInOrder takes "…" in a fragment for any text.
func containsInOrder(text, fragment string) bool {
	for part := range strings.SplitSeq(fragment, "…") {
		var found bool
		if _, text, found = strings.Cut(text, part); !found {
			return false
		}
	}
	return true
}

// Line returns a journal message as valid text of at most about so many bytes.
func Line(message []byte, limit int) string {
	message = bytes.TrimSpace(message)
	if len(message) <= limit {
		return strings.ToValidUTF8(string(message), "\uFFFD")
	}
	return strings.ToValidUTF8(string(message[:limit]), "") + "…"
}
