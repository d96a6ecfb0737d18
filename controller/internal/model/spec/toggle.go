package spec

import "encoding/json"

// Toggle is a switch that can be left unset, for settings whose default is not simply false.
type Toggle int8

// The states of a Toggle.
const (
	Unset Toggle = iota
	On
	Off
)

// ToggleOf turns a boolean into On or Off.
func ToggleOf(on bool) Toggle {
	if on {
		return On
	}
	return Off
}

// On reports whether the switch is on. Cluster.Defaults sets every switch whose default is fixed.
func (t Toggle) On() bool { return t == On }

// Or reports whether the switch is on, or gives the fallback if it is unset.
func (t Toggle) Or(fallback bool) bool { return t == On || t == Unset && fallback }

// String is true, false or unset.
func (t Toggle) String() string {
	switch t {
	case On:
		return "true"
	case Off:
		return "false"
	default:
		return "unset"
	}
}

// MarshalJSON writes true, false or null.
func (t Toggle) MarshalJSON() ([]byte, error) {
	if t == Unset {
		return []byte("null"), nil
	}
	return json.Marshal(t.On())
}

// UnmarshalJSON reads true, false or null.
func (t *Toggle) UnmarshalJSON(data []byte) error {
	var on *bool
	if err := json.Unmarshal(data, &on); err != nil {
		return err
	}
	*t = Unset
	if on != nil {
		*t = ToggleOf(*on)
	}
	return nil
}
