package config

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
)

func compiledSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(Schema()))
	if err != nil {
		t.Fatal(err)
	}
	compiler := jsonschema.NewCompiler()
	if err := compiler.AddResource("schema.json", document); err != nil {
		t.Fatal(err)
	}
	return compiler.MustCompile("schema.json")
}

func TestExamplesAreValidAndFitTheSchema(t *testing.T) {
	schema := compiledSchema(t)
	examples, err := filepath.Glob("../../../../examples/*.yaml")
	if err != nil || len(examples) < 4 {
		t.Fatalf("examples: %v, %v", examples, err)
	}
	for _, path := range append(examples, "template.yaml", "testdata/everything.yaml") {
		if _, found := Load(path); len(found) > 0 {
			t.Errorf("%s: %v", path, found)
		}
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		root, _ := yamldoc.Parse(data)
		if err := schema.Validate(root.JSON()); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestSchemaRefusesWhatLoadRefuses(t *testing.T) {
	schema := compiledSchema(t)
	for _, text := range []string{minimal + "bogus: 1\n", minimal + "os: windows\n", worker + "    colour: red\n", edit("name: prod\n", "")} {
		if root, _ := yamldoc.Parse([]byte(text)); schema.Validate(root.JSON()) == nil {
			t.Errorf("accepted:\n%s", text)
		}
	}
}
