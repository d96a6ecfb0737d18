package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/manifests"
	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// Resolve reads secrets, local files and manifests into a cluster that Load read
// from path, so that the controller needs nothing from this machine.
func Resolve(c *spec.Cluster, path string, lookupEnv func(string) (string, bool)) finding.List {
	var found finding.List
	for _, p := range readLocalFiles(c, path) {
		found = append(found, p.Finding)
	}
	size := 0
	c.MapSecrets(func(at string, s spec.Secret) spec.Secret {
		if size > maxSecrets || len(found) > maxFindings {
			return s
		}
		value, fix, err := readSecret(s, path, lookupEnv)
		if size += len(value); size > maxSecrets {
			f := finding.FileTooLarge.Newf("the secrets take over %d MiB in all", maxSecrets>>20)
			f.Path, f.Fix = at, "Keep large secrets in Kubernetes."
			found = append(found, f)
		} else if err != nil {
			f := finding.FileSecret.Newf("%s: %s", at, yamldoc.Printable(err.Error()))
			f.Path, f.Fix = at, fix
			found = append(found, f)
		}
		// A file's text is kept whole. In a password, the line ending is the editor's or the shell's.
		if s.IsReference() && !strings.HasSuffix(at, "].secret") && !strings.Contains(strings.TrimSpace(value), "\n") {
			value = strings.TrimSpace(value)
		}
		return s.WithValue(value)
	})
	if len(found) == 0 { // Secret files count too.
		for _, p := range append(checkSizes(c), rules.CheckAlertURLs(c)...) {
			found = append(found, p.Finding)
		}
	}
	if len(found) > 0 {
		Locate(path, found)
	}
	return found
}

func readSecret(s spec.Secret, clusterFile string, lookupEnv func(string) (string, bool)) (value, fix string, err error) {
	switch {
	case s.Env != "":
		if value, _ = lookupEnv(s.Env); strings.TrimSpace(value) == "" {
			err = fmt.Errorf("the environment variable %s is not set, or is empty", s.Env)
		}
		return value, fmt.Sprintf("Set %s, and run the command again.", s.Env), err
	case s.File != "":
		value, err = readText(localPath(clusterFile, s.File))
		return value, "Put the secret in that file. Its path is relative to the cluster file.", err
	default:
		return s.Reveal(), "", nil
	}
}

// readLocalFiles stops at the first limit that is passed, or once it has more mistakes than are shown.
func readLocalFiles(c *spec.Cluster, clusterFile string) []rules.Problem {
	var problems []rules.Problem
	read := func(at, source string, into *string, reader func(string) (string, error)) {
		if source == "" || len(problems) > maxFindings {
			return
		}
		text, err := reader(localPath(clusterFile, source))
		if *into = text; err != nil {
			f := finding.FileLocal.Newf("%s: %s", at, yamldoc.Printable(err.Error()))
			if strings.HasPrefix(at, "manifests") && finding.In(err).Has(finding.FileTooLarge) {
				f = finding.FileTooLarge.Newf("%s", f.GetMessage())
				f.Fix = fewerManifests
			}
			f.Path = at
			problems = append(problems, rules.Problem{Finding: f, At: at})
		}
	}
	nodeText := 0
	readNodeText := func(at, source string, into *string) {
		if nodeText <= maxNodeText {
			read(at, source, into, readSource)
			nodeText += len(*into)
		}
	}
	for path, node := range c.Nodes() {
		for i, f := range node.Files {
			readNodeText(yamldoc.Index(path+".files", i)+".source", f.Source, &node.Files[i].Content)
		}
		for i, m := range node.SELinux.Modules {
			readNodeText(yamldoc.Index(path+".selinux.modules", i)+".source", m.Source, &node.SELinux.Modules[i].Content)
		}
	}
	var reader manifests.Reader
	for i, m := range c.Manifests {
		if !reader.Exhausted() {
			read(yamldoc.Index("manifests", i), m.Path, &c.Manifests[i].Content, reader.Render)
		}
	}
	return append(problems, checkSizes(c)...)
}

// forgetLocalFiles undoes readLocalFiles. A cluster with mistakes cannot be cloned for it.
func forgetLocalFiles(c *spec.Cluster) {
	forget := func(source string, text *string) {
		if source != "" {
			*text = ""
		}
	}
	for _, node := range c.Nodes() {
		for i, f := range node.Files {
			forget(f.Source, &node.Files[i].Content)
		}
		for i, m := range node.SELinux.Modules {
			forget(m.Source, &node.SELinux.Modules[i].Content)
		}
	}
	for i, m := range c.Manifests {
		forget(m.Path, &c.Manifests[i].Content)
	}
}

// readSource takes no pipe, since a command reads each source more than once.
func readSource(path string) (string, error) {
	if err := yamldoc.CheckRegular(path); err != nil {
		return "", err
	}
	return readText(path)
}

func readText(path string) (string, error) {
	data, err := yamldoc.ReadFile(path, yamldoc.MaxSize)
	if err != nil {
		return "", err
	}
	text, problem := yamldoc.Text(data)
	switch {
	case problem != nil:
		return "", fmt.Errorf("%s: %s", path, problem.GetMessage())
	case strings.TrimSpace(text) == "":
		return "", errors.New(path + " is empty")
	default:
		return text, nil
	}
}

// localPath places a path from the cluster file: beside that file, unless it is absolute or starts with ~/.
func localPath(clusterFile, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(clusterFile), path)
}
