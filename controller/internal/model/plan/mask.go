package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// changedMark follows a hidden value that differs from the running one.
const changedMark = " (changed)"

// minKnownSecret keeps a secret such as "1" from hiding every value that has it inside.
const minKnownSecret = 6

// treeOf returns a value as the maps, lists and scalars of its JSON.
func treeOf[T any](value T) (tree any) {
	data, err := json.Marshal(value)
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.UseNumber()
		err = decoder.Decode(&tree)
	}
	if err != nil {
		panic(fmt.Sprintf("plan: %v", err)) // Every value here was read from a spec's JSON.
	}
	return tree
}

// side is one of two trees to compare. Wherever redacted differs from whole, the spec knows of a secret.
type side struct{ whole, redacted any }

// masker hides the secrets in a running tree, and then those in the wanted one.
type masker struct {
	// known are hidden wherever they stand.
	known []string
	// blind compares no secret.
	blind bool
	// running holds what was hidden at each place of the running tree, in order.
	running  map[string][]hiddenText
	inWanted bool
	changed  bool
}

// hiddenText is a value with a secret, and what is shown of it.
type hiddenText struct{ whole, shown string }

// masked is two trees that are safe to show. They differ only if the whole ones do.
type masked struct {
	before, after any
	secretChanged bool
}

func (p *planner) mask(before, after side) masked {
	m := &masker{known: p.secrets, blind: p.Viewer, running: map[string][]hiddenText{}}
	pair := masked{before: m.walk("", side{before.whole, sensitive.Hide(before.redacted)})}
	m.inWanted = true
	pair.after = m.walk("", side{after.whole, sensitive.Hide(after.redacted)})
	pair.secretChanged = m.changed
	return pair
}

func (m *masker) walk(place string, s side) any {
	switch whole := s.whole.(type) {
	case nil:
		return nil
	case map[string]any:
		redacted, _ := s.redacted.(map[string]any)
		if len(whole) == 1 && redacted["value"] == spec.Hidden && whole["value"] != nil { // A spec.Secret.
			return m.walk(place, side{whole["value"], spec.Hidden})
		}
		shown := make(map[string]any, len(whole))
		for field, item := range whole {
			shown[field] = m.walk(fmt.Sprintf("%s%q", place, field), side{item, redacted[field]})
		}
		return shown
	case []any:
		redacted, _ := s.redacted.([]any)
		shown := make([]any, len(whole))
		for i, item := range whole {
			next := side{whole: item}
			if i < len(redacted) {
				next.redacted = redacted[i]
			}
			fields, _ := item.(map[string]any)
			shown[i] = m.walk(fmt.Sprintf("%s[%v %v]", place, fields["name"], fields["path"]), next)
		}
		return shown
	default:
		return m.scalar(place, s)
	}
}

func (m *masker) scalar(place string, s side) any {
	text := fmt.Sprint(s.whole)
	shown, _ := s.redacted.(string)
	hasSecret := s.redacted != s.whole || sensitive.StandsIn(text)
	if !hasSecret {
		shown = text
	}
	if hasSecret && !strings.Contains(shown, spec.Hidden) ||
		slices.ContainsFunc(m.known, func(known string) bool { return len(known) >= minKnownSecret && strings.Contains(shown, known) }) {
		shown = spec.Hidden
	} else if !hasSecret {
		return plain(s.whole)
	}
	if !m.inWanted {
		m.running[place] = append(m.running[place], hiddenText{text, shown})
	} else if was := m.running[place]; len(was) > 0 && !m.blind {
		// A text whose open part differs shows as changed without the mark.
		if m.running[place] = was[1:]; was[0].whole != text && (shown == spec.Hidden || was[0].shown == shown) {
			m.changed = true
			return shown + changedMark
		}
	}
	return shown
}

// plain lets YAML write a number as one.
func plain(scalar any) any {
	if number, ok := scalar.(json.Number); ok {
		if whole, err := number.Int64(); err == nil {
			return whole
		}
		if fraction, err := number.Float64(); err == nil {
			return fraction
		}
	}
	return scalar
}
