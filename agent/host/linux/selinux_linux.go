package linux

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	goselinux "github.com/opencontainers/selinux/go-selinux"
	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/agent/host"
)

type selinux struct {
	commands host.Commands
	// contexts are the files that matchpathcon reads. Its answers hold until one changes.
	contexts []string

	mu      sync.Mutex
	changed []int64
	answers map[question]string
}

type question struct {
	path   string
	folder bool
}

func newSELinux(commands host.Commands) *selinux {
	s := &selinux{commands: commands}
	found, _ := filepath.Glob("/etc/selinux/*/contexts/files")
	for _, dir := range found {
		s.contexts = append(s.contexts, dir+"/file_contexts", dir+"/file_contexts.local")
	}
	return s
}

func (*selinux) Mode() host.SELinuxMode {
	switch {
	case !goselinux.GetEnabled():
		return host.SELinuxOff
	case goselinux.EnforceMode() == goselinux.Enforcing:
		return host.SELinuxEnforcing
	default:
		return host.SELinuxPermissive
	}
}

func (*selinux) SetEnforcing(enforcing bool) error {
	if enforcing {
		return goselinux.SetEnforceMode(goselinux.Enforcing)
	}
	return goselinux.SetEnforceMode(goselinux.Permissive)
}

func (*selinux) Label(path string) (string, error) {
	label, err := goselinux.LfileLabel(path)
	if errors.Is(err, unix.ENODATA) {
		return "", nil
	}
	return label, err
}

func (*selinux) SetLabel(path, label string) error { return goselinux.LsetFileLabel(path, label) }

// PolicyLabel runs matchpathcon, since the library cannot ask.
func (s *selinux) PolicyLabel(ctx context.Context, path string, folder bool) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	changed := make([]int64, len(s.contexts))
	for i, file := range s.contexts {
		changed[i] = changeTime(file)
	}
	if s.answers == nil || !slices.Equal(changed, s.changed) {
		s.changed, s.answers = changed, map[question]string{}
	}
	if label, ok := s.answers[question{path, folder}]; ok {
		return label, nil
	}
	fileType := "file"
	if folder {
		fileType = "dir"
	}
	var stdout, stderr bytes.Buffer
	status, err := s.commands.Run(ctx, host.Command{Argv: []string{"matchpathcon", "-n", "-m", fileType, path}, Stdout: &stdout, Stderr: &stderr})
	if err != nil {
		return "", err
	}
	label := strings.TrimSpace(stdout.String())
	if status != 0 || label == "" {
		return "", fmt.Errorf("matchpathcon exited with status %d: %s", status, bytes.TrimSpace(stderr.Bytes()))
	}
	if label == "<<none>>" {
		label = ""
	}
	s.answers[question{path, folder}] = label
	return label, nil
}
