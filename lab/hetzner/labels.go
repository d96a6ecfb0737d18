package hetzner

import (
	"regexp"
	"slices"
	"strings"
)

type labels = map[string]string

var (
	labelName   = regexp.MustCompile(`^[a-zA-Z0-9]([-_.a-zA-Z0-9]{0,61}[a-zA-Z0-9])?$`)
	hostname    = regexp.MustCompile(`^[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?(\.[a-zA-Z0-9]([-a-zA-Z0-9]{0,61}[a-zA-Z0-9])?)*$`)
	setTerm     = regexp.MustCompile(`^(\S+)\s+(in|notin)\s*\((.*)\)$`)
	compareTerm = regexp.MustCompile(`^([^=!\s]+)\s*(==|!=|=)\s*(\S*)$`)
	// selectorTerm splits a selector at the commas outside parentheses.
	selectorTerm = regexp.MustCompile(`(?:[^,(]|\([^)]*\)?)+`)
)

const maxHostnameLength = 253

func validLabelKey(key string) bool {
	prefix, name, hasPrefix := strings.Cut(key, "/")
	if !hasPrefix {
		return labelName.MatchString(key)
	}
	return len(prefix) <= maxHostnameLength && hostname.MatchString(prefix) && labelName.MatchString(name)
}

func validLabelValue(value string) bool { return value == "" || labelName.MatchString(value) }

func checkLabels(l *map[string]string) error {
	for key, value := range valueOr(l, nil) {
		switch {
		case !validLabelKey(key):
			return invalid("labels", "invalid label key %q", key)
		case strings.HasPrefix(key, "hetzner.cloud/"):
			return invalid("labels", "the prefix hetzner.cloud/ is reserved")
		case !validLabelValue(value):
			return invalid("labels", "invalid value %q of label %q", value, key)
		}
	}
	return nil
}

// selector is a parsed label selector: all of its terms must hold.
type selector struct {
	text  string
	terms []term
}

// term holds when the key exists and, if values are given, has one of them.
type term struct {
	key     string
	values  []string
	negated bool
}

func parseSelector(text string) (selector, error) {
	s := selector{text: text}
	for _, part := range selectorTerm.FindAllString(text, -1) {
		t := parseTerm(strings.TrimSpace(part))
		if !validLabelKey(t.key) || slices.ContainsFunc(t.values, func(v string) bool { return !validLabelValue(v) }) {
			return s, invalid("label_selector", "invalid label selector %q", part)
		}
		s.terms = append(s.terms, t)
	}
	return s, nil
}

func parseTerm(text string) term {
	if m := setTerm.FindStringSubmatch(text); m != nil {
		return term{m[1], collect(strings.Split(m[3], ","), strings.TrimSpace), m[2] == "notin"}
	}
	if m := compareTerm.FindStringSubmatch(text); m != nil {
		return term{m[1], []string{m[3]}, m[2] == "!="}
	}
	key, negated := strings.CutPrefix(text, "!")
	return term{key: key, negated: negated}
}

func (s selector) matches(l labels) bool {
	for _, t := range s.terms {
		value, exists := l[t.key]
		if holds := exists && (t.values == nil || slices.Contains(t.values, value)); holds == t.negated {
			return false
		}
	}
	return true
}
