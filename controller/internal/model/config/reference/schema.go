package main

import (
	"encoding/json"
	"net/netip"
	"reflect"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// schema is the part of JSON Schema (draft 7, which editors know best) that the cluster file needs.
type schema struct {
	Dialect     string             `json:"$schema,omitzero"`
	Title       string             `json:"title,omitzero"`
	Description string             `json:"description,omitzero"`
	Ref         string             `json:"$ref,omitzero"`
	Type        []string           `json:"type,omitzero"`
	Enum        []json.RawMessage  `json:"enum,omitzero"`
	Default     json.RawMessage    `json:"default,omitzero"`
	AllOf       []*schema          `json:"allOf,omitzero"`
	Items       *schema            `json:"items,omitzero"`
	Required    []string           `json:"required,omitzero"`
	Properties  map[string]*schema `json:"properties,omitzero"`
	Patterns    map[string]*schema `json:"patternProperties,omitzero"`
	// Additional is false or a *schema.
	Additional  any                `json:"additionalProperties,omitzero"`
	Definitions map[string]*schema `json:"definitions,omitzero"`

	// For the manual: the type in a reader's words, the keys in order, and the definition referred to.
	noun       string
	order      []string
	definition string
}

func (s *schema) encode() ([]byte, error) {
	data, err := json.MarshalIndent(s, "", "  ")
	return append(data, '\n'), err
}

type describer struct {
	comments    comments
	definitions map[string]*schema
}

func clusterSchema(c comments) *schema {
	defaults := spec.Cluster{ControlPlanes: []spec.Pool{{}}}
	defaults.Defaults()
	d := describer{comments: c, definitions: map[string]*schema{}}
	root := d.object(reflect.ValueOf(defaults))
	root.Dialect, root.Title = "http://json-schema.org/draft-07/schema#", "hkctl cluster file"
	root.Type, root.Definitions = []string{"object"}, d.definitions
	root.Patterns = map[string]*schema{"^x-": {Description: "A place for YAML anchors."}}
	return root
}

// of makes a schema for some types, and for null: any key may be left without a value.
func of(noun string, types ...string) *schema {
	return &schema{noun: noun, Type: append(types, "null")}
}

func (d describer) describe(v reflect.Value) *schema {
	switch value := v.Interface().(type) {
	case spec.Pool, spec.Node, spec.Addon:
		return d.shared(v)
	case spec.Secret:
		s := of("secret", "string", "number", "object")
		s.Properties = map[string]*schema{
			"env":  {Type: []string{"string"}, Description: "The environment variable that holds the secret."},
			"file": {Type: []string{"string"}, Description: "The local file that holds the secret."},
		}
		s.Additional = false
		return s
	case spec.Manifest:
		s := d.object(v)
		s.Type = []string{"string", "object"}
		return s
	case spec.Values:
		return of("Helm values", "object")
	case spec.K3sValue:
		return of("text or list", "string", "number", "boolean", "array")
	case spec.Toggle, bool:
		return of("true or false", "boolean")
	case int:
		return of("number", "integer")
	case spec.Size:
		return of("size", "string", "number")
	case spec.FileMode:
		return of("octal", "string", "number")
	case spec.Duration:
		return of("duration", "string")
	case spec.TimeOfDay:
		return of("time", "string")
	case spec.Taint:
		return of("taint", "string")
	case netip.Prefix:
		return of("range", "string")
	case netip.Addr:
		return of("address", "string")
	case config.Chooser:
		return choice(value.Choices())
	}
	return d.byKind(v)
}

func choice(choices []string) *schema {
	s := &schema{noun: "`" + strings.Join(choices, "`, `") + "`"}
	for _, text := range choices {
		s.Enum = append(s.Enum, json.RawMessage(`"`+text+`"`))
	}
	s.Enum = append(s.Enum, json.RawMessage("null"))
	return s
}

func (d describer) byKind(v reflect.Value) *schema {
	switch v.Kind() {
	case reflect.Pointer:
		return d.describe(reflect.Zero(v.Type().Elem()))
	case reflect.Struct:
		return d.object(v)
	case reflect.Slice:
		item := reflect.Zero(v.Type().Elem())
		if v.Len() > 0 {
			item = v.Index(0)
		}
		s := of("list", "array")
		s.Items = d.describe(item)
		s.noun = "list of " + s.Items.noun
		return s
	case reflect.Map:
		s, item := of("map", "object"), d.describe(reflect.Zero(v.Type().Elem()))
		s.noun, s.Additional = "map of "+item.noun, item
		if names, ok := reflect.Zero(v.Type().Key()).Interface().(config.Chooser); ok {
			s.Additional, s.Properties = false, map[string]*schema{}
			for _, name := range names.Choices() {
				s.Properties[name] = item
			}
		}
		return s
	default:
		return of("text", "string", "number", "boolean") // Unquoted values keep their spelling.
	}
}

// shared describes a type that is used in several places once.
func (d describer) shared(v reflect.Value) *schema {
	name := strings.ToLower(v.Type().Name())
	if d.definitions[name] == nil {
		d.definitions[name] = d.object(v)
	}
	return &schema{AllOf: []*schema{{Ref: "#/definitions/" + name}}, noun: "[" + name + "](#" + name + ")", definition: name}
}

func (d describer) object(v reflect.Value) *schema {
	s := of("mapping", "object")
	s.Properties, s.Additional = map[string]*schema{}, false
	for _, key := range config.Keys(v.Type()) {
		field := v.FieldByIndex(key.Index)
		property := d.describe(field)
		property.Description = d.comments[v.Type().Name()+"."+key.Name]
		// A default that follows other settings is given in words.
		fixed := !strings.Contains(strings.ToLower(property.Description), "unless set")
		if key.Required {
			s.Required = append(s.Required, key.Key)
		} else if fixed && property.order == nil && property.definition == "" && (!field.IsZero() || field.Kind() == reflect.Bool) {
			property.Default, _ = json.Marshal(field.Interface())
		}
		if key.Key == "enabled" {
			s.Type = append(s.Type, "boolean")
		}
		s.Properties[key.Key], s.order = property, append(s.order, key.Key)
	}
	return s
}
