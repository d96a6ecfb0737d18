package main

import (
	"bytes"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

//go:embed introduction.md
var introduction string

func page(root *schema) []byte {
	out := bytes.NewBufferString(introduction)
	table(out, "Top level", "", func() {
		for _, key := range root.order {
			property := *root.Properties[key]
			if inner(&property) != nil {
				property.noun = strings.Replace(property.noun, "mapping", fmt.Sprintf("[%s](#%[1]s)", key), 1)
			}
			row(out, key, &property, slices.Contains(root.Required, key))
		}
	})
	notes := map[string]string{"addon": "The names under `addons` are " + choice(spec.AddonName("").Choices()).noun + ".\n\n"}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(root.Definitions))) {
		table(out, name, notes[name], func() { rows(out, "", root.Definitions[name]) })
	}
	for _, key := range root.order {
		if object := inner(root.Properties[key]); object != nil {
			table(out, key, "", func() { rows(out, "", object) })
		}
	}
	return out.Bytes()
}

// inner is the mapping with fixed keys that a setting is, or holds many of.
func inner(s *schema) *schema {
	entry, _ := s.Additional.(*schema)
	for _, candidate := range []*schema{s, s.Items, entry} {
		if candidate != nil && candidate.order != nil {
			return candidate
		}
	}
	return nil
}

func table(out *bytes.Buffer, title, note string, body func()) {
	fmt.Fprintf(out, "\n## %s\n\n%s| Key | Type | Default | Meaning |\n|---|---|---|---|\n", title, note)
	body()
}

func rows(out *bytes.Buffer, prefix string, object *schema) {
	for _, key := range object.order {
		property := object.Properties[key]
		row(out, prefix+key, property, slices.Contains(object.Required, key))
		switch nested := inner(property); nested {
		case nil:
		case property:
			rows(out, prefix+key+".", nested)
		case property.Items:
			rows(out, prefix+key+"[].", nested)
		default:
			rows(out, prefix+key+".NAME.", nested)
		}
	}
}

func row(out *bytes.Buffer, key string, s *schema, required bool) {
	byDefault := ""
	if required {
		byDefault = "required"
	} else if s.Default != nil {
		byDefault = "`" + strings.Trim(string(s.Default), `"`) + "`"
	}
	fmt.Fprintf(out, "| `%s` | %s | %s | %s |\n", key, s.noun, byDefault, s.Description)
}
