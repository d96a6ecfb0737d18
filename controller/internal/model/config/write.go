package config

import (
	"bytes"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// flowWidth is the most text that goes in brackets on one line.
const flowWidth = 64

// Write gives a cluster as a tidy file, without the settings that equal their defaults.
// No secret is written: a literal one becomes a reference to the variable that SecretVariable names.
// Local files that were resolved are written inline, so that the result stands alone.
func Write(c *spec.Cluster) []byte { return write(c, false) }

// Export is Write that also keeps each list that was given empty, so that the file plans no change.
func Export(c *spec.Cluster) []byte { return write(c, true) }

func write(c *spec.Cluster, emptyLists bool) []byte {
	c = c.Clone()
	c.Defaults()
	NameSecrets(c)
	for i := range c.Manifests {
		keepContentOrSource(&c.Manifests[i].Content, &c.Manifests[i].Path)
	}
	for _, node := range c.Nodes() {
		for i := range node.Files {
			keepContentOrSource(&node.Files[i].Content, &node.Files[i].Source)
		}
		for i := range node.SELinux.Modules {
			keepContentOrSource(&node.SELinux.Modules[i].Content, &node.SELinux.Modules[i].Source)
		}
	}
	root := writer{c, emptyLists}.node(reflect.ValueOf(c).Elem())
	keepSectionsOff(c, root)
	root.Style = 0

	var out bytes.Buffer
	dumper, err := yaml.NewDumper(&out, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	if err == nil {
		err = dumper.Dump(root)
	}
	if err == nil {
		err = dumper.Close()
	}
	if err != nil {
		panic(fmt.Sprintf("config: write a tree of plain nodes to memory: %v", err))
	}
	return out.Bytes()
}

// NameSecrets makes each literal secret a reference to a variable of its own, and returns their names.
func NameSecrets(c *spec.Cluster) (variables []string) {
	taken := map[string]bool{}
	c.MapSecrets(func(_ string, s spec.Secret) spec.Secret { taken[s.Env] = true; return s })
	c.MapSecrets(func(path string, s spec.Secret) spec.Secret {
		if s.IsReference() {
			return s
		}
		name := SecretVariable(path)
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s_%d", SecretVariable(path), n)
		}
		taken[name], variables = true, append(variables, name)
		return spec.Secret{Env: name}
	})
	return variables
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9]+`)

// SecretVariable names the environment variable for the secret at a path, such as BACKUP_S3_SECRET_KEY.
func SecretVariable(path string) string {
	path = strings.TrimPrefix(strings.Replace(path, ".secret_values.", ".", 1), "addons.")
	return strings.Trim(notInVariable.ReplaceAllString(strings.ToUpper(path), "_"), "_")
}

func keepContentOrSource(content, source *string) {
	if *content == spec.Hidden && *source != "" {
		*content = ""
	} else if *content != "" {
		*source = ""
	}
}

type writer struct {
	cluster    *spec.Cluster
	emptyLists bool
}

// alwaysWritten are the keys that a reader looks for even when they have their defaults.
var alwaysWritten = []string{"version", "os", "direction", "protocol"}

// isDefault asks Defaults itself, by clearing the setting and seeing what comes back.
func (w writer) isDefault(v reflect.Value) bool {
	if !v.CanSet() {
		return false
	}
	saved := reflect.New(v.Type()).Elem()
	saved.Set(v)
	defer v.Set(saved)
	v.SetZero()
	w.cluster.Defaults()
	return reflect.DeepEqual(v.Interface(), saved.Interface())
}

func (w writer) object(v reflect.Value) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range Keys(v.Type()) {
		field := v.FieldByIndex(key.Index)
		pool, isPool := v.Interface().(spec.Pool)
		counts := key.Key == "min" || key.Key == "count" && isPool && !pool.Autoscaled() && !pool.External
		// A struct is judged key by key: cleared whole, it would hide the defaults of other settings.
		nested := field.Kind() == reflect.Struct && len(Keys(field.Type())) > 0
		leaf := !nested && field.Kind() != reflect.Pointer && (field.Kind() != reflect.Slice || strings.HasSuffix(key.Key, "_sources"))
		switch {
		case key.Required, counts:
		case field.IsZero(), leaf && !slices.Contains(alwaysWritten, key.Key) && w.isDefault(field):
			continue
		}
		value := w.node(field)
		if value.Kind == yaml.ScalarNode || len(value.Content) > 0 || field.Kind() == reflect.Slice && (w.emptyLists || strings.HasSuffix(key.Key, "_sources")) {
			n.Content = append(n.Content, textNode(key.Key), value)
		}
	}
	return n
}

func (w writer) node(v reflect.Value) *yaml.Node {
	if !v.IsValid() {
		return &yaml.Node{Kind: yaml.ScalarNode, Value: "null"}
	}
	switch value := v.Interface().(type) {
	case spec.Secret:
		if value.Env != "" {
			return w.node(reflect.ValueOf(map[string]string{"env": value.Env}))
		}
		return w.node(reflect.ValueOf(map[string]string{"file": value.File}))
	case spec.K3sValue:
		return w.node(reflect.ValueOf(value.Native()))
	case spec.Manifest:
		if value.Path != "" && value.Name == value.Path {
			return textNode(value.Path)
		}
		return w.object(v)
	case spec.Toggle, bool, int, int64:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: fmt.Sprint(value)}
	case float64:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatFloat(value, 'f', -1, 64)}
	case encoding.TextMarshaler:
		text, _ := value.MarshalText()
		return textNode(string(text))
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return w.node(v.Elem())
	case reflect.Struct:
		return compact(w.object(v))
	case reflect.Slice:
		n := &yaml.Node{Kind: yaml.SequenceNode}
		for i := range v.Len() {
			n.Content = append(n.Content, w.node(v.Index(i)))
		}
		return compact(n)
	case reflect.Map:
		return compact(w.mapping(v))
	default:
		return textNode(v.String())
	}
}

func (w writer) mapping(v reflect.Value) *yaml.Node {
	entries := map[string]reflect.Value{}
	for key, value := range v.Seq2() {
		entries[key.String()] = value
	}
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		n.Content = append(n.Content, textNode(key), w.node(entries[key]))
	}
	return n
}

// compact puts a short collection of single values on one line.
func compact(n *yaml.Node) *yaml.Node {
	width := 0
	for _, item := range n.Content {
		if width += len(item.Value) + 2; item.Kind != yaml.ScalarNode || strings.Contains(item.Value, "\n") || width > flowWidth {
			return n
		}
	}
	n.Style = yaml.FlowStyle
	return n
}

var sexagesimal = regexp.MustCompile(`^\d+(:\d\d)+$`)

// textNode quotes whatever a reader of YAML 1.1 or 1.2 could take for something other than text.
func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	_, isText := (&yamldoc.Node{Kind: yamldoc.Scalar, Text: text}).JSON().(string)
	switch {
	case !isText, sexagesimal.MatchString(text), text == "<<", strings.Contains(text, "\t") && strings.Contains(text, "\n"):
		n.Style = yaml.DoubleQuotedStyle
	case strings.Contains(text, "\n"):
		n.Style = yaml.LiteralStyle
	}
	return n
}
