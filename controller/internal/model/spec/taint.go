package spec

import (
	"errors"
	"strings"
)

// TaintEffect is what a taint does to pods that do not tolerate it.
type TaintEffect string

// The effects, spelled as in Kubernetes.
const (
	NoSchedule       TaintEffect = "NoSchedule"
	PreferNoSchedule TaintEffect = "PreferNoSchedule"
	NoExecute        TaintEffect = "NoExecute"
)

// Taint is a Kubernetes taint, written as key=value:Effect or key:Effect.
type Taint struct {
	Key    string
	Value  string
	Effect TaintEffect
}

// ControlPlaneTaint keeps workloads off control planes.
func ControlPlaneTaint() Taint {
	return Taint{Key: "node-role.kubernetes.io/control-plane", Effect: NoSchedule}
}

// SameKeyAndEffect reports whether two taints have one key and effect; a node can hold only one of them.
func (t Taint) SameKeyAndEffect(other Taint) bool {
	return t.Key == other.Key && t.Effect == other.Effect
}

// String is the taint as kubectl and k3s take it.
func (t Taint) String() string {
	if t.Value == "" {
		return t.Key + ":" + string(t.Effect)
	}
	return t.Key + "=" + t.Value + ":" + string(t.Effect)
}

// MarshalText implements encoding.TextMarshaler.
func (t Taint) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler. It checks the form and the effect, not the key or value.
func (t *Taint) UnmarshalText(text []byte) error {
	for _, effect := range []TaintEffect{NoSchedule, PreferNoSchedule, NoExecute} {
		if pair, ok := strings.CutSuffix(string(text), ":"+string(effect)); ok {
			key, value, _ := strings.Cut(pair, "=")
			*t = Taint{Key: key, Value: value, Effect: effect}
			return nil
		}
	}
	return errors.New("want key=value:Effect or key:Effect, with NoSchedule, PreferNoSchedule or NoExecute as the effect")
}
