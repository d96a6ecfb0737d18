package memhost

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
)

// Program is a command's behaviour. Its streams are never nil. It returns its
// exit status, and must return once ctx ends.
type Program func(ctx context.Context, command host.Command) int

// Program sets what a command does, by its name with no folder.
func (m *Machine) Program(name string, program Program) {
	m.locked(func() { m.programs[name] = program })
}

// History returns the last commands that ran, oldest first.
func (m *Machine) History() [][]string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.history)
}

const historyLimit = 200

type commands struct{ *Machine }

func (m commands) Run(ctx context.Context, command host.Command) (int, error) {
	if command.Stdin == nil {
		command.Stdin = strings.NewReader("")
	}
	if command.Stdout == nil {
		command.Stdout = io.Discard
	}
	if command.Stderr == nil {
		command.Stderr = io.Discard
	}
	name := path.Base(command.Argv[0])
	m.mu.Lock()
	m.history = append(m.history[max(len(m.history)-historyLimit, 0):], command.Argv)
	program, missing := m.programs[name], error(nil)
	if strings.HasPrefix(command.Argv[0], "/usr/local/") {
		_, missing = m.follow(command.Argv[0])
	}
	m.mu.Unlock()
	switch {
	case missing != nil:
		return 0, missing
	case program != nil:
		return program(ctx, command), nil
	case name == "cat":
		return m.cat(command), nil
	}
	m.mu.Lock()
	output, status, known := m.builtin(name, command.Argv[1:])
	m.mu.Unlock()
	if !known {
		return 0, fmt.Errorf("run %s: %w", name, fs.ErrNotExist)
	}
	_, _ = io.WriteString(command.Stdout, output)
	return status, nil
}

func (m commands) cat(command host.Command) int {
	if len(command.Argv) == 1 {
		_, _ = io.Copy(command.Stdout, command.Stdin)
	}
	for _, name := range command.Argv[1:] {
		data, err := m.ReadFile(name)
		if err != nil {
			fmt.Fprintf(command.Stderr, "cat: %s: No such file or directory\n", name)
			return 1
		}
		_, _ = command.Stdout.Write(data)
	}
	return 0
}
