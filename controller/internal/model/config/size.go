package config

import (
	"bytes"
	"regexp"

	"github.com/hkctl/hkctl/controller/internal/model/config/manifests"
	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const (
	// maxFileSize holds the most manifests and files inline, with their indentation, as an export writes them.
	maxFileSize = 64 << 20
	// maxNodeText leaves room in the one message that brings a node its desired state.
	maxNodeText = 8 << 20
	maxSecrets  = 16 << 20

	fewerManifests = "Install some of the objects as a chart. Split a large kustomization into several, and do not nest aliases within aliases."
)

// contentKey starts a block of text, or a quoted one that runs to the end of its line.
var contentKey = regexp.MustCompile(`^( *(?:- )?)content: +(["|])`)

// readClusterFile refuses a file that is over the usual limit without the text under its `content` keys.
// Text is cheap to parse, and megabytes of YAML's own structure are not.
func readClusterFile(path string) ([]byte, error) {
	data, err := yamldoc.ReadFile(path, maxFileSize)
	if err != nil && !finding.In(err).Has(finding.FileTooLarge) {
		return nil, err
	}
	if err != nil || sizeWithoutContent(data) > yamldoc.MaxSize {
		return nil, finding.FileTooLarge.Errorf("%s is over the size limit of %d MiB", path, yamldoc.MaxSize>>20)
	}
	return data, nil
}

func sizeWithoutContent(data []byte) (size int) {
	blockUnder := -1
	for line := range bytes.Lines(data) {
		text := bytes.TrimLeft(line, " ")
		if blockUnder >= 0 && (len(line)-len(text) > blockUnder || len(bytes.TrimSpace(text)) == 0) {
			continue
		}
		blockUnder = -1
		switch key := contentKey.FindSubmatch(line[:min(len(line), 200)]); {
		case key != nil && key[2][0] == '|':
			blockUnder = len(key[1])
		case key != nil && bytes.HasSuffix(bytes.TrimSpace(line), []byte(`"`)):
			line = key[0]
		}
		if size += len(line); size > yamldoc.MaxSize {
			break
		}
	}
	return size
}

// checkSizes refuses more text than a cluster takes.
func checkSizes(c *spec.Cluster) (problems []rules.Problem) {
	refuse := func(at, what string, limit int, fix string) {
		f := finding.FileTooLarge.Newf("%s take over %d MiB in all", what, limit>>20)
		f.Path, f.Fix = at, fix
		problems = append(problems, rules.Problem{Finding: f, At: at})
	}
	if manifestsSize(c) > manifests.MaxSize {
		refuse("manifests", "the manifests", manifests.MaxSize, fewerManifests)
	}
	if nodeTextSize(c) > maxNodeText {
		refuse("node", "the nodes' files and SELinux modules", maxNodeText, "Put large files in the image, or fetch them in a hook.")
	}
	return problems
}

func manifestsSize(c *spec.Cluster) (size int) {
	for _, m := range c.Manifests {
		size += manifests.Size(m.Content)
	}
	return size
}

func nodeTextSize(c *spec.Cluster) (size int) {
	for _, node := range c.Nodes() {
		for _, f := range node.Files {
			size += len(f.Text())
		}
		for _, m := range node.SELinux.Modules {
			size += len(m.Content)
		}
	}
	return size
}
