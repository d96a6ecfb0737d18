package config

import (
	"encoding"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// place is a value in the file, and where it is.
type place struct {
	*yamldoc.Node
	path  string
	lower bool
}

// decode fills a cluster from the tree. It goes on after a mistake, so that one run finds them all.
func decode(doc *document, root *yamldoc.Node) *spec.Cluster {
	var c spec.Cluster
	doc.lines[""] = root.Line
	// A top-level x- key may hold anchors for the rest of the file.
	root.Fields = slices.DeleteFunc(root.Fields, func(f yamldoc.Field) bool { return strings.HasPrefix(f.Key, "x-") && f.Value.Anchored })
	doc.value(reflect.ValueOf(&c).Elem(), place{Node: root})

	doc.mendSpellings(&c)
	doc.switchOnSections(&c, root)
	return &c
}

// refuse reports a value that cannot be read. An empty fix means the kind's usual one.
func (d *document) refuse(at place, kind finding.Kind, fix, format string, args ...any) {
	f := kind.Newf(format, args...)
	f.Path, f.Line = at.path, uint32(at.Line)
	if fix != "" {
		f.Fix = fix
	}
	d.unread[at.path] = true
	d.found = append(d.found, f)
}

// doubt reports a value that is read, though perhaps not as it was meant.
func (d *document) doubt(path, fix, format string, args ...any) {
	f := finding.FileRisk.Newf(format, args...)
	f.Path, f.Line, f.Fix = path, d.lineOf(path), fix
	d.found = append(d.found, f)
}

func (d *document) expectKind(at place, want yamldoc.Kind, fix string) bool {
	if at.Kind != want {
		at.Node = &yamldoc.Node{Kind: at.Kind, Line: int(d.lineOf(at.path))}
		d.refuse(at, finding.FileValue, fix, "%s must be %s, and is %s", at.path, want, at.Kind)
	}
	return at.Kind == want
}

func (d *document) value(v reflect.Value, at place) {
	d.refuseEmptyRestriction(at)
	if at.Kind == yamldoc.Null || d.decodeCustomType(v, at) {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(v.Elem(), at)
	case reflect.Struct:
		d.object(v, at)
	case reflect.Slice:
		d.list(v, at)
	case reflect.Map:
		d.mapping(v, at)
	default:
		d.scalar(v, at)
	}
}

func (d *document) object(v reflect.Value, at place) {
	keys := Keys(v.Type())
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Key
	}
	fix := "Give it keys from these: " + strings.Join(names, ", ") + "."
	if on, isSwitch := at.Bool(); isSwitch && slices.Contains(names, "enabled") {
		d.value(v.FieldByName("Enabled"), place{Node: &yamldoc.Node{Kind: yamldoc.Scalar, Line: at.Line, Text: fmt.Sprint(on)}, path: at.path + ".enabled"})
		return
	}
	if !d.expectKind(at, yamldoc.Mapping, fix) {
		return
	}
	for _, f := range at.Fields {
		path := yamldoc.Join(at.path, f.Key)
		if i := slices.Index(names, f.Key); i >= 0 {
			d.lines[path] = f.Line
			d.value(v.FieldByIndex(keys[i].Index), place{f.Value, path, keys[i].Lower})
		} else {
			d.unknownKey(at, f, names)
		}
	}
	pool, isPool := v.Addr().Interface().(*spec.Pool)
	for _, key := range keys {
		required := key.Required || isPool && key.Key == "type" && !pool.External
		if path := yamldoc.Join(at.path, key.Key); required && !at.Get(key.Key).Given() && !d.unread[path] {
			missing := place{Node: &yamldoc.Node{Line: int(d.lineOf(path))}, path: path}
			d.refuse(missing, finding.FileKeyMissing, missingFix(path, key.Key), "%s is required", path)
		}
	}
	if isPool && !pool.Autoscaled() && !pool.External {
		if !at.Get("count").Given() || d.unread[at.path+".count"] {
			pool.Count = 1
		}
		if count := at.Get("count"); count != nil && !count.Given() {
			d.doubt(at.path+".count", "Give the number of servers.", "%s.count is left without a value, so it is 1", at.path)
		}
	}
}

func missingFix(path, key string) string {
	switch path {
	case "version":
		return "Add `version: 1`."
	case "control_planes":
		return "Add `control_planes: [{name: cp, type: cx23, location: fsn1}]`."
	default:
		return fmt.Sprintf("Add `%s:` with a value.", key)
	}
}

func (d *document) unknownKey(in place, f yamldoc.Field, known []string) {
	fix := "Remove it. The keys here are: " + strings.Join(known, ", ") + "."
	near := rules.Nearest(f.Key, known)
	switch {
	case strings.HasPrefix(f.Key, "\u00a0"):
		fix = "This line is indented with no-break spaces, as text copied from a web page can be. Indent with plain spaces."
	case in.path == "" && strings.HasSuffix(f.Key, "token"):
		fix = "Remove it, and put Hetzner's token in HCLOUD_TOKEN."
	case near != "":
		fix = fmt.Sprintf("Did you mean %q?", near)
		if in.Get(near) == nil {
			d.unread[yamldoc.Join(in.path, near)] = true
		}
	}
	at := place{Node: &yamldoc.Node{Line: f.Line}, path: yamldoc.Join(in.path, f.Key)}
	d.refuse(at, finding.FileKeyUnknown, fix, "unknown key %s", yamldoc.Quote(f.Key))
}

func (d *document) list(v reflect.Value, at place) {
	// One value stands for a list of one, unless it is free text, which could hold several.
	if item := reflect.New(v.Type().Elem()).Interface(); at.Kind == yamldoc.Scalar && at.Text != "" {
		_, isChoice := item.(Chooser)
		if _, hasForm := item.(encoding.TextUnmarshaler); isChoice || hasForm || at.lower {
			at.Node = &yamldoc.Node{Kind: yamldoc.List, Line: at.Line, Items: []*yamldoc.Node{at.Node}}
		}
	}
	if !d.expectKind(at, yamldoc.List, "Put the items in [brackets], or each on a line of its own after a dash.") {
		return
	}
	v.Set(reflect.MakeSlice(v.Type(), len(at.Items), len(at.Items)))
	for i, node := range at.Items {
		item := place{node, yamldoc.Index(at.path, i), at.lower}
		d.lines[item.path] = node.Line
		if !node.Given() {
			d.refuse(item, finding.FileValue, "Remove the dash, or give it a value.", "%s is empty", item.path)
		}
		d.value(v.Index(i), item)
	}
}

func (d *document) mapping(v reflect.Value, at place) {
	if !d.expectKind(at, yamldoc.Mapping, "Write each entry as `key: value`, with no dash before it.") {
		return
	}
	v.Set(reflect.MakeMap(v.Type()))
	for _, f := range at.Fields {
		key, item := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		key.SetString(f.Key)
		if chooser, ok := key.Interface().(Chooser); ok && !slices.Contains(chooser.Choices(), f.Key) {
			d.unknownKey(at, f, chooser.Choices())
			continue
		}
		path := yamldoc.Join(at.path, f.Key)
		d.lines[path] = f.Line
		d.value(item, place{Node: f.Value, path: path})
		switch {
		case f.Value.Given():
		case item.Kind() == reflect.String:
			item.SetString(strings.TrimPrefix(f.Value.Text, "~")) // A label of null keeps its spelling too.
		case item.Type() == reflect.TypeFor[spec.K3sValue](), item.Type() == reflect.TypeFor[spec.Secret]():
			continue
		}
		v.SetMapIndex(key, item)
	}
}
