package converge

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/run"
)

const (
	dpkgStatus = "/var/lib/dpkg/status"
	// aptLane keeps the agent from contending with itself for apt's locks.
	aptLane = "apt"
)

func (e *Engine) packageItems() []*item {
	names := e.desired.GetPackages()
	if len(names) == 0 {
		return nil
	}
	// complete is dpkg's status file when it last had them all.
	var complete host.FileInfo
	return []*item{{key: keyOf(kindPackages, ""), subject: "packages", want: fingerprint(names...), inspect: func(context.Context) (*drift, error) {
		info, err := e.disk.Stat(dpkgStatus)
		if err == nil && info == complete {
			return nil, nil
		}
		missing := e.missingPackages(names)
		if len(missing) == 0 {
			complete = info
			return nil, nil
		}
		list := strings.Join(missing, ", ")
		return &drift{kind: "missing", found: "lacked " + list, activity: "installing " + list, lane: aptLane, fix: func(ctx context.Context) error {
			return e.installPackages(ctx, missing)
		}}, nil
	}}}
}

func (e *Engine) installPackages(ctx context.Context, names []string, options ...string) error {
	// One stale source need not stop the install, whose own error is then the one that matters.
	_, updateErr := run.Apt(ctx, e.Host.Commands, "update")
	install := slices.Concat([]string{"install", "--no-install-recommends", "--no-remove"}, options, []string{"--"}, names)
	result, err := run.Apt(ctx, e.Host.Commands, install...)
	if result.Printed("dpkg was interrupted") {
		finish := run.Tool{Argv: []string{"dpkg", "--force-confold", "--configure", "-a"}, Env: []string{"DEBIAN_FRONTEND=noninteractive"}}
		if _, err = finish.Run(ctx, e.Host.Commands); err == nil {
			_, err = run.Apt(ctx, e.Host.Commands, install...)
		}
	}
	if err != nil {
		if updateErr != nil && result.Printed("Unable to locate package") {
			err = updateErr
		}
		return fmt.Errorf("install %s: %w", strings.Join(names, ", "), err)
	}
	if missing := e.missingPackages(names); len(missing) > 0 {
		return fmt.Errorf("apt-get succeeded, but %s is not installed; use the package's exact name", strings.Join(missing, ", "))
	}
	return nil
}

// missingPackages reads dpkg's database, which spares a subprocess.
func (e *Engine) missingPackages(names []string) []string {
	missing := slices.Clone(names)
	file, err := e.disk.Open(dpkgStatus)
	if err != nil {
		return missing
	}
	defer file.Close()
	var name string
	var installed bool
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, 1<<20)
	for lines.Scan() {
		var present []string
		switch field, value, _ := strings.Cut(lines.Text(), ": "); {
		case field == "Package":
			name, installed = value, false
		case field == "Status" && (strings.HasSuffix(value, " installed") || strings.Contains(value, " triggers-")):
			present, installed = []string{name}, true
		case field == "Provides" && installed:
			present = strings.Fields(strings.ReplaceAll(value, ",", " "))
		}
		missing = slices.DeleteFunc(missing, func(wanted string) bool {
			bare, _, _ := strings.Cut(wanted, "=")
			return slices.Contains(present, bare)
		})
	}
	return missing
}
