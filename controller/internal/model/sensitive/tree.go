package sensitive

import (
	"fmt"
	"slices"
	"strings"
)

// Found is a single value that is a secret or has one inside.
type Found struct {
	// Keys lead to the value. They are nil within a list.
	Keys  []string
	Value any
	// Shown is the value with Hidden for each secret.
	Shown string
	// Telling are the secrets in it that are unlike ordinary words, and so can be hidden wherever they stand.
	Telling []string
}

// Hide returns a copy of a JSON tree with Hidden for all that looks secret.
func Hide[T any](tree T) T {
	hidden, _ := walker(func(Found) {}).walk(tree, position{}).(T)
	return hidden
}

// Find lists what Hide hides.
func Find(tree map[string]any) (all []Found) {
	walker(func(found Found) { all = append(all, found) }).walk(tree, position{})
	return all
}

type walker func(Found)

// position is what the keys above a value say of it.
type position struct {
	keys   []string
	inList bool
	// key is the nearest key, variable name or flag.
	key string
	// underSecret holds below a key that looks secret, down to a reference. Within a Secret's data, nothing is one.
	underSecret, inData bool
}

func (at position) under(key string) position {
	at.key, at.underSecret = key, Key(key) || at.underSecret && !isReference(key)
	return at
}

func (at position) field(object map[string]any, field string) position {
	name, hasName := object["name"].(string)
	_, hasPath := object["path"]
	at.keys = append(slices.Clip(at.keys), field)
	switch {
	case object["kind"] == "Secret" && (field == "data" || field == "stringData"), field == "kubectl.kubernetes.io/last-applied-configuration":
		at.inData = true
	case hasName && field == "value": // An entry in a list of variables.
		at.key, at.underSecret = name, at.underSecret || Key(name)
		return at
	case at.key == "items" && hasPath && field == "key": // What a volume takes from a Secret.
		at.underSecret = false
	}
	return at.under(field)
}

func (w walker) walk(value any, at position) any {
	switch value := value.(type) {
	case nil:
		return nil
	case map[string]any:
		if value == nil {
			return value
		}
		shown := make(map[string]any, len(value))
		for field, item := range value {
			shown[field] = w.walk(item, at.field(value, field))
		}
		return shown
	case []any:
		at.inList = true
		shown := slices.Clone(value)
		for i, item := range value {
			next := at
			if flag, _ := value[max(i-1, 0)].(string); i > 0 && isSecretFlag(flag) && !strings.HasPrefix(fmt.Sprint(item), "--") {
				next = at.under(flag)
			}
			shown[i] = w.walk(item, next)
		}
		return shown
	default:
		return w.scalar(value, at)
	}
}

func isSecretFlag(text string) bool {
	return strings.HasPrefix(text, "-") && !strings.ContainsAny(text, "= ") && Key(text)
}

func (w walker) scalar(value any, at position) any {
	text := fmt.Sprint(value)
	shown, inside := inValue(text)
	found := Found{Value: value, Shown: shown}
	for _, secret := range inside {
		if len(secret) >= minGuess && !oneWord.MatchString(secret) && !strings.Contains(secret, Hidden) {
			found.Telling = append(found.Telling, secret)
		}
	}
	if text != "" && (at.inData || at.underSecret && !isSwitch(text)) {
		found.Shown = Hidden
		if len(text) >= minGuess && (CertainKey(at.key) || Key(at.key) && !oneWord.MatchString(text) || !plainWords.MatchString(text)) {
			found.Telling = append(found.Telling, text)
		}
	} else if shown == text && !StandsIn(text) {
		return value
	}
	if !at.inList {
		found.Keys = at.keys
	}
	w(found)
	return found.Shown
}

// StandsIn reports whether a text has Hidden where a secret was, and not as a word of its own.
func StandsIn(text string) bool {
	if !strings.Contains(text, Hidden) {
		return false
	}
	filled := strings.ReplaceAll(text, Hidden, "0123456789abcdef")
	shown, _ := inValue(filled)
	return shown != filled || text == Hidden
}
