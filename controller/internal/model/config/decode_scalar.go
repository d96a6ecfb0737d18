package config

import (
	"encoding"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const quoteIt = "Give one value. If it holds brackets, braces or a colon and a space, put it in quotes."

// decodeCustomType decodes the types whose form in the file is not that of their Go kind, and reports whether v is one.
func (d *document) decodeCustomType(v reflect.Value, at place) bool {
	switch target := v.Addr().Interface().(type) {
	case *spec.Secret:
		*target = d.secret(at)
	case *spec.K3sValue:
		*target = d.k3sValue(at)
	case *spec.Values:
		if d.expectKind(at, yamldoc.Mapping, "Write the values as YAML keys, not as a string.") {
			*target, _ = at.JSON().(map[string]any)
		}
	case *spec.Labels:
		d.labels(v, at)
	case *spec.Manifest:
		target.Path = at.Text
		return at.Kind == yamldoc.Scalar
	case *spec.Toggle:
		var on bool
		if d.scalar(reflect.ValueOf(&on).Elem(), at); !d.unread[at.path] {
			*target = spec.ToggleOf(on)
		}
	case *netip.Prefix:
		*target = d.prefix(at)
	case *spec.Taint:
		if d.expectKind(at, yamldoc.Scalar, `Write a taint as "key=value:NoSchedule".`) {
			d.text(target, at, finding.FileTaint)
		}
	case encoding.TextUnmarshaler:
		if d.expectKind(at, yamldoc.Scalar, quoteIt) {
			d.text(target, at, finding.FileValue)
		}
	default:
		return false
	}
	return true
}

func (d *document) text(target encoding.TextUnmarshaler, at place, kind finding.Kind) {
	text := strings.TrimSpace(at.Text)
	err := target.UnmarshalText([]byte(text))
	if addr, isAddr := target.(*netip.Addr); isAddr && (err != nil || !addr.IsValid() || addr.Zone() != "") {
		d.refuse(at, kind, "Give an address such as 10.43.0.10.", "%s: %s is not an IP address", at.path, yamldoc.Quote(text))
	} else if err != nil {
		d.refuse(at, kind, "Give "+strings.TrimPrefix(err.Error(), "want ")+".", "%s: %s is not valid", at.path, yamldoc.Quote(text))
	} else if (strings.HasSuffix(at.path, ".swap") || strings.HasSuffix(at.path, ".zram")) && rules.SwapLacksUnit(text) {
		d.refuse(at, kind, fmt.Sprintf("Write %sM for megabytes, or %[1]sG for gigabytes.", text), "%s: %s has no unit, and would be %[2]s gigabytes", at.path, text)
	}
}

func (d *document) scalar(v reflect.Value, at place) {
	if !d.expectKind(at, yamldoc.Scalar, quoteIt) {
		return
	}
	switch v.Kind() {
	case reflect.Bool:
		on, ok := at.Bool()
		if v.SetBool(on); !ok {
			d.refuse(at, finding.FileValue, "Write true or false.", "%s: %s is not true or false", at.path, yamldoc.Quote(at.Text))
		}
	case reflect.Int:
		n, ok := at.Int()
		if !ok {
			d.refuse(at, finding.FileValue, "Write a whole number in digits.", "%s: %s is not a whole number in range", at.path, yamldoc.Quote(at.Text))
			return
		}
		// For these, 0 means unset, so a written 0 would silently become the default.
		if v.SetInt(int64(n)); n < 1 && slices.ContainsFunc(neverZero, func(key string) bool { return strings.HasSuffix(at.path, key) }) {
			d.refuse(at, finding.FileValue, "Give 1 or more, or remove the key.", "%s is %d, and must be at least 1", at.path, n)
		}
	default:
		v.SetString(d.word(v, at))
	}
}

var neverZero = []string{".max_unavailable", ".retention", ".max_per_hour", ".port", ".retries", ".replicas"}

func (d *document) word(v reflect.Value, at place) string {
	folded := strings.ToLower(strings.TrimSpace(at.Text))
	chooser, limited := v.Interface().(Chooser)
	switch {
	case limited && choiceFor(chooser, folded) != "":
		return choiceFor(chooser, folded)
	case limited:
		fix := "Use one of: " + strings.Join(chooser.Choices(), ", ") + "."
		if near := rules.Nearest(folded, chooser.Choices()); near != "" {
			fix = fmt.Sprintf("Did you mean %q? %s", near, fix)
		}
		d.refuse(at, finding.FileValue, fix, "%s: %s is not one of the choices", at.path, yamldoc.Quote(at.Text))
		return ""
	case at.lower:
		return folded
	default:
		return at.Text
	}
}

// prefix also takes one address, as a range of one.
func (d *document) prefix(at place) netip.Prefix {
	if !d.expectKind(at, yamldoc.Scalar, quoteIt) {
		return netip.Prefix{}
	}
	text := strings.TrimSpace(at.Text)
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		text = fmt.Sprintf("%s/%d", addr, addr.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	switch {
	case err != nil || prefix.Addr().Is4In6():
		d.refuse(at, finding.FileRange, "Write it as ADDRESS/BITS, such as 10.0.0.0/16.", "%s: %s is not an address range", at.path, yamldoc.Quote(at.Text))
	case prefix != prefix.Masked():
		fix := fmt.Sprintf("Write %s for the range, or %s/%d for the one address.", prefix.Masked(), prefix.Addr(), prefix.Addr().BitLen())
		d.refuse(at, finding.FileRange, fix, "%s: %s does not start at the first address of its range", at.path, prefix)
	default:
		return prefix
	}
	return netip.Prefix{}
}

// labels explains the two shapes that people bring from other tools, before the usual decoding.
func (d *document) labels(v reflect.Value, at place) {
	if at.Kind == yamldoc.List {
		d.refuse(at, finding.FileLabel, "Write each label as `key: value`, with no dash. Values with quotes or JSON belong under `annotations`.",
			"%s must be a mapping, and is a list", at.path)
		return
	}
	plain := *at.Node
	plain.Fields = slices.DeleteFunc(slices.Clone(at.Fields), func(f yamldoc.Field) bool {
		if f.Value.Kind != yamldoc.List && f.Value.Kind != yamldoc.Mapping {
			return false
		}
		d.refuse(place{Node: f.Value, path: yamldoc.Join(at.path, f.Key)}, finding.FileLabel, "Move it to the pool's `annotations`, with the value in single quotes.",
			"label %s has %s as its value", yamldoc.Quote(f.Key), f.Value.Kind)
		return true
	})
	d.mapping(v, place{Node: &plain, path: at.path})
}

// secret never quotes the text that it refuses.
func (d *document) secret(at place) spec.Secret {
	// An empty passphrase would switch encryption off without a word.
	if at.Kind == yamldoc.Scalar && (at.Text != "" || at.path != spec.PassphrasePath) {
		return spec.Literal(at.Text)
	}
	if len(at.Fields) == 1 && at.Fields[0].Value.Kind == yamldoc.Scalar && at.Fields[0].Value.Text != "" {
		switch source := at.Fields[0]; source.Key {
		case "env":
			return spec.Secret{Env: source.Value.Text}
		case "file":
			return spec.Secret{File: source.Value.Text}
		}
	}
	d.refuse(at, finding.FileValue, "Write {env: NAME}, {file: PATH}, or the secret itself in quotes.", "%s is not a secret or a reference to one", at.path)
	return spec.Secret{}
}

func (d *document) k3sValue(at place) spec.K3sValue {
	switch at.Kind {
	case yamldoc.Scalar:
		if on, isSwitch := at.Bool(); isSwitch && !at.Quoted {
			return spec.K3sText(fmt.Sprint(on))
		}
		return spec.K3sText(at.Text)
	case yamldoc.List:
		var items []string
		d.list(reflect.ValueOf(&items).Elem(), at)
		return spec.K3sList(items...)
	default:
		d.refuse(at, finding.FileK3sKey, "Give one value, or a list of name=value items.", "%s is a mapping, which k3s cannot read", at.path)
		return spec.K3sList()
	}
}
