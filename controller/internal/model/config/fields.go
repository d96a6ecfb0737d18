package config

import (
	"reflect"
	"strings"
)

// Key is one key of the cluster file, as a field of package spec declares it.
type Key struct {
	reflect.StructField
	// Key is its spelling in the file.
	Key      string
	Required bool
	// Lower marks a value that means the same in any case.
	Lower bool
}

// Keys lists the keys of one of package spec's structs, in order.
func Keys(t reflect.Type) []Key {
	var keys []Key
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" && name != "-" {
			keys = append(keys, Key{field, name, field.Tag.Get("required") != "", field.Tag.Get("lower") != ""})
		}
	}
	return keys
}

// Chooser is a type with a fixed set of values.
type Chooser interface{ Choices() []string }
