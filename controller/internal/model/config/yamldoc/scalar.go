package yamldoc

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Bool reads a switch, quoted or not, in the spellings of YAML 1.1.
func (n *Node) Bool() (value, ok bool) {
	switch strings.ToLower(strings.TrimSpace(n.Text)) {
	case "true", "yes", "on":
		return true, true
	case "false", "no", "off":
		return false, true
	default:
		return false, false
	}
}

// Int reads a whole decimal number, quoted or not.
func (n *Node) Int() (int, bool) {
	value, err := strconv.ParseInt(strings.TrimSuffix(strings.TrimSpace(n.Text), ".0"), 10, 32)
	return int(value), err == nil
}

var (
	decimal = regexp.MustCompile(`^[-+]?(\d+\.\d*|\.\d+|\d+(\.\d*)?[eE][-+]\d+)$`)
	// versionKey is a key whose value loses its meaning as a number: 1.10 is not 1.1.
	versionKey = regexp.MustCompile(`(?i)(tag|version)$`)
)

// JSON is the value as Helm would read it from a values file, in the types of encoding/json.
func (n *Node) JSON() any { return n.json("") }

func (n *Node) json(key string) any {
	switch n.Kind {
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.json("")
		}
		return items
	case Mapping:
		fields := make(map[string]any, len(n.Fields))
		for _, f := range n.Fields {
			fields[f.Key] = f.Value.json(f.Key)
		}
		return fields
	case Scalar:
		return n.typed(key)
	default:
		return nil
	}
}

func (n *Node) typed(key string) any {
	if n.Quoted {
		return n.Text
	}
	if on, ok := n.Bool(); ok {
		return on
	}
	const exact = 1 << 53 // A float64 holds every whole number up to this.
	if whole, err := strconv.ParseInt(n.Text, 0, 64); err == nil && -exact <= whole && whole <= exact {
		return float64(whole)
	}
	if number, err := strconv.ParseFloat(n.Text, 64); err == nil && decimal.MatchString(n.Text) && !math.IsInf(number, 0) && !versionKey.MatchString(key) {
		return number
	}
	return n.Text
}
