package draft

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Unquote drops the quotes that a shell would have dropped.
func Unquote(text string) string {
	for text = strings.TrimSpace(text); len(text) > 1 && text[0] == text[len(text)-1] && strings.ContainsAny(text[:1], `'"`); {
		text = text[1 : len(text)-1]
	}
	return text
}

// Label gives a pool a label. A value that only an annotation can hold becomes one.
func Label(from setting.Value, p *spec.Pool, key, value string) {
	key, bare := strings.Trim(key, `'" `), Unquote(value)
	switch {
	case !rules.ValidLabel(key, ""):
		from.Note(finding.ImportInvalid, "%s has the label key %s, which Kubernetes refuses", from.Path(), yamldoc.Quote(key))
	case rules.ValidLabel(key, bare):
		if Put(&p.Labels, key, bare); bare != value {
			from.Note(finding.ImportMended, "the label %s had quotes in its value, which stop k3s; it is now %s", key, yamldoc.Quote(bare))
		}
	case strings.HasPrefix(bare, "[") || strings.HasPrefix(bare, "{"):
		Put(&p.Annotations, key, bare)
		from.Note(finding.ImportMended, "the label %s holds JSON, which stops k3s; it is now an annotation, which is where Longhorn reads such lists", key)
	default:
		from.Note(finding.ImportInvalid, "%s gives the label %s the value %s, which Kubernetes refuses", from.Path(), key, yamldoc.Quote(value))
	}
}

// Labels takes labels as a mapping, a list of key=value, or a list of {key, value}.
func Labels(v setting.Value, p *spec.Pool) {
	if !v.Is(yamldoc.List) {
		for key, value := range v.Fields() {
			Label(value, p, key, value.Text())
		}
		return
	}
	for _, item := range v.Items() {
		if item.Is(yamldoc.Mapping) {
			Label(item, p, item.Get("key").Word(), item.Get("value").Text())
		} else if key, value, _ := strings.Cut(Unquote(item.Text()), "="); key != "" {
			Label(item, p, key, value)
		}
	}
}

// Taints takes taints as a mapping, a list of key=value:Effect, or a list of {key, value, effect}.
func Taints(v setting.Value, p *spec.Pool) {
	if !v.Is(yamldoc.List) {
		for key, value := range v.Fields() {
			taint(value, p, key+"="+value.Text(), "")
		}
		return
	}
	for _, item := range v.Items() {
		if item.Is(yamldoc.Mapping) {
			taint(item, p, item.Get("key").Word()+"="+item.Get("value").Text(), item.Get("effect").Word())
		} else if text := Unquote(item.Text()); text != "" {
			taint(item, p, text, "")
		}
	}
}

func taint(from setting.Value, p *spec.Pool, text, effect string) {
	pair, written, _ := strings.Cut(text, ":")
	key, value, _ := strings.Cut(pair, "=")
	t := spec.Taint{Key: key, Value: Unquote(value)}
	for _, known := range []spec.TaintEffect{spec.NoSchedule, spec.PreferNoSchedule, spec.NoExecute} {
		if strings.EqualFold(string(known), cmp.Or(effect, written, string(spec.NoSchedule))) {
			t.Effect = known
		}
	}
	if t.Effect == "" || !rules.ValidLabel(t.Key, t.Value) {
		from.Note(finding.ImportInvalid, "%s has the taint %s, which Kubernetes refuses", from.Path(), yamldoc.Quote(strings.TrimSuffix(text+":"+effect, ":")))
		return
	}
	if effect+written == "" {
		from.Note(finding.ImportMended, "the taint %s has no effect of its own, so it is NoSchedule", key)
	}
	p.Taints = append(slices.DeleteFunc(p.Taints, t.SameKeyAndEffect), t)
}
