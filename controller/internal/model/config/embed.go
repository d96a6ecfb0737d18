package config

import _ "embed"

//go:generate go run ./reference

var (
	//go:embed template.yaml
	template string
	//go:embed schema.json
	schema string
)

// Template is the cluster file that `hkctl init` writes.
func Template() []byte { return []byte(template) }

// Schema is the cluster file's JSON Schema.
func Schema() []byte { return []byte(schema) }
