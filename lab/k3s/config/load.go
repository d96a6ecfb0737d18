// Package config reads k3s's configuration as k3s does: config.yaml, its
// drop-ins, the command line and the environment, with k3s's own refusals.
package config

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v2" // YAML 1.1, like k3s: an unquoted 0644 is 420 and no is false.

	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// File is where k3s looks for its configuration.
const File = "/etc/rancher/k3s/config.yaml"

// Source is everything that k3s reads at its start.
type Source struct {
	// Root is the machine's file system, as os.DirFS("/") gives it.
	Root fs.FS
	// Args are the arguments after the subcommand.
	Args []string
	// Getenv reads the unit's environment. It may be nil.
	Getenv func(string) string
}

// setting is one flag with one value.
type setting struct{ name, value string }

// Load reads the configuration of a role. An error is one that stops k3s.
func Load(role Role, src Source) (*Config, error) {
	if src.Getenv == nil {
		src.Getenv = func(string) string { return "" }
	}
	given, err := parseArgs(role, src.Args)
	if err != nil {
		return nil, err
	}
	stored, err := readFiles(src.Root, fileName(given, src.Getenv))
	if err != nil {
		return nil, err
	}
	c := &Config{Role: role, values: map[string][]string{}}
	for _, s := range stored {
		if role == Server && !role.Accepts(s.name) {
			c.Warnings = append(c.Warnings, signature.UnknownServerKey(s.name))
			continue
		}
		if err := c.set(s); err != nil {
			return nil, err
		}
	}
	for _, s := range given {
		if err := c.set(s); err != nil {
			return nil, err
		}
	}
	for name, variable := range variables {
		if value := src.Getenv(variable); value != "" && role.Accepts(name) && !c.IsSet(name) {
			if err := c.set(setting{name, value}); err != nil {
				return nil, err
			}
		}
	}
	for _, name := range []string{"token", "agent-token"} {
		if file := c.String(name + "-file"); file != "" {
			data, err := fs.ReadFile(src.Root, relative(file))
			if err != nil {
				return nil, err
			}
			c.values[name] = []string{strings.TrimSpace(string(data))}
		}
	}
	return c, nil
}

func (c *Config) set(s setting) error {
	name := canonical(s.name)
	var err error
	switch c.Role.kindOf(name) {
	case unknown:
		return errors.New(signature.UndefinedFlag(s.name))
	case boolean:
		if _, err := strconv.ParseBool(s.value); err != nil {
			return fmt.Errorf("invalid boolean value %q for -%s: parse error", s.value, s.name)
		}
	case integer:
		_, err = strconv.Atoi(s.value)
	case duration:
		_, err = time.ParseDuration(s.value)
	case text, list:
	}
	if err != nil {
		return fmt.Errorf("invalid value %q for flag -%s: parse error", s.value, s.name)
	}
	c.values[name] = append(c.values[name], s.value)
	return nil
}

func parseArgs(role Role, args []string) ([]setting, error) {
	var out []setting
	for i := 0; i < len(args) && strings.HasPrefix(args[i], "-"); i++ {
		name, value, joined := strings.Cut(strings.TrimLeft(args[i], "-"), "=")
		switch k := role.kindOf(canonical(name)); {
		case k == unknown:
			return nil, errors.New(signature.UndefinedFlag(name))
		case joined:
		case k == boolean:
			value = "true"
		case i+1 == len(args):
			return nil, fmt.Errorf("flag needs an argument: -%s", name)
		default:
			i++
			value = args[i]
		}
		out = append(out, setting{canonical(name), value})
	}
	return out, nil
}

func fileName(given []setting, getenv func(string) string) string {
	if file := getenv("K3S_CONFIG_FILE"); file != "" {
		return file
	}
	if i := slices.IndexFunc(given, func(s setting) bool { return s.name == "config" }); i >= 0 {
		return given[i].value
	}
	return File
}

// readFiles merges the main file and its drop-ins. A later key replaces an
// earlier one, unless it ends in a plus.
func readFiles(root fs.FS, main string) ([]setting, error) {
	files := []string{relative(main)}
	entries, err := fs.ReadDir(root, files[0]+".d")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, e := range entries {
		if ext := strings.ToLower(path.Ext(e.Name())); !e.IsDir() && (ext == ".yaml" || ext == ".yml") {
			files = append(files, path.Join(files[0]+".d", e.Name()))
		}
	}
	var merged []setting
	for _, file := range files {
		data, err := fs.ReadFile(root, file)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, err
		}
		var document yaml.MapSlice
		if err := yaml.Unmarshal(data, &document); err != nil {
			return nil, err
		}
		for _, item := range document {
			name, appends := strings.CutSuffix(fmt.Sprint(item.Key), "+")
			if !appends {
				merged = slices.DeleteFunc(merged, func(s setting) bool { return s.name == name })
			}
			for _, value := range flagValues(item) {
				merged = append(merged, setting{name, value})
			}
		}
	}
	return merged, nil
}

func flagValues(item yaml.MapItem) []string {
	switch value := item.Value.(type) {
	case nil:
		return []string{""}
	case []any:
		var out []string
		for _, element := range value {
			out = append(out, fmt.Sprint(element))
		}
		return out
	default:
		return []string{fmt.Sprint(value)}
	}
}

func relative(file string) string { return strings.TrimPrefix(path.Clean(file), "/") }
