// Command reference writes the cluster file's JSON Schema and its page in the manual,
// from the types and comments of package spec. Run it with `go generate` in package config.
package main

import (
	"fmt"
	"os"
	"path/filepath"
)

func main() {
	files, err := generate(".")
	for name, data := range files {
		if err == nil {
			err = os.WriteFile(name, data, 0o644)
		}
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "reference:", err)
		os.Exit(1)
	}
}

// generate returns each file's content by path, given the folder of package config.
func generate(dir string) (map[string][]byte, error) {
	comments, err := readComments(filepath.Join(dir, "..", "spec"))
	if err != nil {
		return nil, err
	}
	root := clusterSchema(comments)
	encoded, err := root.encode()
	if err != nil {
		return nil, err
	}
	return map[string][]byte{
		filepath.Join(dir, "schema.json"):                      encoded,
		filepath.Join(dir, "../../../../docs/cluster-file.md"): page(root),
	}, nil
}
