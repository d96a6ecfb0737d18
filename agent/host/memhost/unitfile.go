package memhost

import (
	"path"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/proto/layout"
)

// unitFile is what the simulation takes from a unit and its drop-ins.
type unitFile struct {
	loadState          string
	argv               []string
	notify, restart    bool
	restartDelay       time.Duration
	installable        bool
	wants              []string
	needsAll, needsOne []string
	needsMounted       []string
	// rules is a script that nft loads before each start.
	rules string
}

func (m *Machine) loadUnitFile(name string) unitFile {
	own := layout.UnitDir + "/" + name
	node := m.files[own]
	if node == nil {
		node = m.files["/usr/lib/systemd/system/"+name]
	}
	switch {
	case node == nil:
		return unitFile{loadState: "not-found"}
	case node.target == "/dev/null", len(node.data) == 0:
		return unitFile{loadState: "masked"}
	}
	file := unitFile{loadState: "loaded", restartDelay: 100 * time.Millisecond}
	file.read(string(node.data))
	for _, dropIn := range m.children(own + ".d") {
		if strings.HasSuffix(dropIn, ".conf") {
			file.read(string(m.files[own+".d/"+dropIn].data))
		}
	}
	if len(file.argv) == 0 && strings.HasSuffix(name, ".service") {
		file.loadState = "bad-setting"
	}
	return file
}

func (f *unitFile) read(text string) {
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		switch key {
		case "ExecStart":
			f.argv = strings.Fields(value)
		case "ExecStartPre":
			if script, ok := strings.CutPrefix(value, "nft --file "); ok {
				f.rules = script
			}
		case "Type":
			f.notify = value == "notify"
		case "Restart":
			f.restart = value == "always"
		case "RestartSec":
			if delay, err := time.ParseDuration(value); err == nil {
				f.restartDelay = delay
			} else if delay, err := time.ParseDuration(value + "s"); err == nil {
				f.restartDelay = delay
			}
		case "WantedBy":
			f.installable = true
		case "Wants":
			f.wants = append(f.wants, strings.Fields(value)...)
		case "ConditionPathExists":
			if name, triggering := strings.CutPrefix(unescape(value), "|"); triggering {
				f.needsOne = append(f.needsOne, name)
			} else {
				f.needsAll = append(f.needsAll, name)
			}
		case "ConditionPathIsMountPoint":
			f.needsMounted = append(f.needsMounted, path.Clean(unescape(value)))
		}
	}
}

func unescape(value string) string { return strings.ReplaceAll(value, "%%", "%") }

func (m *Machine) conditionsHold(file unitFile) bool {
	for _, dir := range file.needsMounted {
		if !strings.Contains(string(m.files["/proc/self/mounts"].data), " "+mountEscape(dir)+" ") {
			return false
		}
	}
	exists := func(name string) bool { return m.files[name] != nil }
	for _, name := range file.needsAll {
		if !exists(name) {
			return false
		}
	}
	return len(file.needsOne) == 0 || slices.ContainsFunc(file.needsOne, exists)
}
