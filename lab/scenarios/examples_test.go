package scenarios

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

var (
	exampleVariable = regexp.MustCompile(`\{env: (\w+)\}`)
	exampleBucket   = regexp.MustCompile(`(?m)^backup:\n  s3:\n(    .*\n)+`)
)

// fitToLab does what an example asks of its reader. A lab in virtual time has no bucket, so that part is left out.
func fitToLab(t *testing.T, l *labtest.Lab, example string) string {
	if strings.Contains(example, "\nrobot:") {
		if _, err := l.CreateMachine(t.Context(), "db-1"); err != nil {
			t.Fatal(err)
		}
	}
	example = exampleBucket.ReplaceAllString(strings.ReplaceAll(example, "203.0.113.0/24", "0.0.0.0/0"), "")
	for _, match := range exampleVariable.FindAllStringSubmatch(example, -1) {
		if name := match[1]; l.Getenv(name) == "" {
			l.Overrides[name] = "https://example.invalid/" + name // It serves as an address and as a password.
		}
	}
	return example
}

func TestExamplesApply(t *testing.T) {
	paths, err := filepath.Glob("../../examples/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("examples: %v, %v", paths, err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				l := labtest.Start(t, lab.Options{})
				l.Apply(fitToLab(t, l, readSample(t, "examples/"+filepath.Base(path))))
				l.Must("plan", "--exit-code")
				l.Must("doctor")
			})
		})
	}
}
