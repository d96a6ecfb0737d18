package main

import (
	"bytes"
	"os"
	"testing"
)

func TestGeneratedFilesAreCurrent(t *testing.T) {
	files, err := generate("..")
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(name); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s is out of date (%v); run `go generate ./controller/internal/model/config`", name, err)
		}
	}
}

func TestEverySettingIsDescribed(t *testing.T) {
	comments, err := readComments("../../spec")
	if err != nil {
		t.Fatal(err)
	}
	var check func(path string, s *schema)
	check = func(path string, s *schema) {
		for _, key := range s.order {
			if s.Properties[key].Description == "" {
				t.Errorf("%s%s has no comment in package spec", path, key)
			}
			if nested := inner(s.Properties[key]); nested != nil {
				check(path+key+".", nested)
			}
		}
	}
	root := clusterSchema(comments)
	check("", root)
	for name, definition := range root.Definitions {
		check(name+".", definition)
	}
}
