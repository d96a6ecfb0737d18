package plan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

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
	running  map[string][]string
	inWanted bool
	changed  bool
}

// masked is two trees that are safe to show. They differ only if the whole ones do.
type masked struct {
	before, after any
	secretChanged bool
}

func (p *planner) mask(before, after side) masked {
	m := &masker{known: p.secrets, blind: p.Viewer, running: map[string][]string{}}
	pair := masked{before: m.walk("", "", before, false)}
	m.inWanted = true
	pair.after = m.walk("", "", after, false)
	pair.secretChanged = m.changed
	return pair
}

func (m *masker) walk(place, key string, s side, secret bool) any {
	switch whole := s.whole.(type) {
	case nil:
		return nil
	case map[string]any:
		redacted, _ := s.redacted.(map[string]any)
		if len(whole) == 1 && redacted["value"] == spec.Hidden { // A spec.Secret.
			return m.walk(place, key, side{whole["value"], spec.Hidden}, true)
		}
		shown := make(map[string]any, len(whole))
		for field, item := range whole {
			meaning := field
			if name, ok := whole["name"].(string); ok && field == "value" { // An entry in a list of variables.
				meaning = name
			}
			isData := whole["kind"] == "Secret" && (field == "data" || field == "stringData") || field == "kubectl.kubernetes.io/last-applied-configuration"
			shown[field] = m.walk(fmt.Sprintf("%s%q", place, field), meaning, side{item, redacted[field]}, secret || isData)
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
			flag, _ := whole[max(i-1, 0)].(string)
			afterFlag := i > 0 && strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") && secretKey(flag)
			shown[i] = m.walk(fmt.Sprintf("%s[%v %v]", place, fields["name"], fields["path"]), key, next, secret || afterFlag)
		}
		return shown
	default:
		return m.scalar(place, key, s, secret)
	}
}

func (m *masker) scalar(place, key string, s side, secret bool) any {
	text := fmt.Sprint(s.whole)
	_, isBool := s.whole.(bool)
	shown := hideInText(text)
	if secret || s.redacted != s.whole || text == spec.Hidden || secretKey(key) && !isBool && text != "" ||
		slices.ContainsFunc(m.known, func(known string) bool { return len(known) >= minKnownSecret && strings.Contains(text, known) }) {
		shown = spec.Hidden
	} else if shown == text {
		return plain(s.whole)
	}
	if !m.inWanted {
		m.running[place] = append(m.running[place], text)
	} else if was := m.running[place]; len(was) > 0 && !m.blind {
		// A text whose open part differs shows as changed without the mark.
		if m.running[place] = was[1:]; was[0] != text && (shown == spec.Hidden || hideInText(was[0]) == shown) {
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

// secretKey is wider than the spec's guess, since a plan is pasted where an exported file is not.
func secretKey(key string) bool {
	lower := strings.ToLower(key)
	namesOne := strings.HasPrefix(lower, "existing") || strings.HasSuffix(lower, "pullsecret")
	return spec.SensitiveKey(key) || !namesOne && (strings.HasSuffix(lower, "secret") || strings.HasSuffix(lower, "credentials"))
}

var (
	assignment  = regexp.MustCompile(`([\w-]+)["']?[ \t]*[:=][ \t]*`)
	urlPassword = regexp.MustCompile(`(://[^\s:/@]*:)[^\s/]+@`)
	// holdsSecret tells a text with a secret that is not on the line of its key.
	holdsSecret = regexp.MustCompile(`PRIVATE KEY-----|kind["']?:\s*["']?Secret\b`)
)

// hideInText hides the secrets within a text, such as a flag, an address or an embedded file.
func hideInText(text string) string {
	if holdsSecret.MatchString(text) {
		return spec.Hidden
	}
	lines := strings.Split(urlPassword.ReplaceAllString(text, "${1}"+spec.Hidden+"@"), "\n")
	for i, line := range lines {
		for _, at := range assignment.FindAllStringSubmatchIndex(line, -1) {
			value := line[at[1]:]
			if value == "" || !secretKey(line[at[2]:at[3]]) {
				continue
			}
			if value[0] == '|' || value[0] == '>' { // The value is on the lines below.
				return spec.Hidden
			}
			lines[i] = line[:at[1]] + spec.Hidden
			break
		}
	}
	return strings.Join(lines, "\n")
}
