package watch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/proto/layout"
)

// Machine is where an agent runs.
type Machine struct {
	ServerID int64
	Name     string
}

// filesShown keeps the description of a loss to one line.
const filesShown = 3

func some(files []string) string {
	if len(files) > filesShown {
		return fmt.Sprintf("%s and %d more", strings.Join(files[:filesShown], ", "), len(files)-filesShown)
	}
	return strings.Join(files, ", ")
}

// Blank notes whether a machine's agent has yet to write a file or run a command.
func (w *Watch) Blank(on Machine, blank bool) {
	w.locked(func() { w.historyOf(on.ServerID).blank = blank })
}

// Mounted notes that an agent mounted a volume. Before and after list the files that could be seen in the folder.
func (w *Watch) Mounted(on Machine, dir string, before, after []string) {
	if hidden := slices.DeleteFunc(slices.Clone(before), func(file string) bool { return slices.Contains(after, file) }); len(hidden) > 0 {
		w.locked(func() {
			w.lose(Loss{Kind: MountOver, ID: on.Name + ":" + dir}, "the agent of %s mounted over %s", on.Name, some(hidden))
		})
	}
}

// Unmounted notes that an agent unmounted a volume that held these files.
func (w *Watch) Unmounted(on Machine, device string, files []string) {
	_, id, _ := strings.Cut(device, "HC_Volume_")
	volume, err := strconv.ParseInt(id, 10, 64)
	if err != nil || len(files) == 0 {
		return
	}
	w.locked(func() {
		l := Loss{Kind: Unmount, ID: id, resource: volume, goesWith: on.ServerID, since: w.historyOf(volume).attachedAt}
		w.lose(l, "the agent of %s unmounted a volume with %s", on.Name, some(files))
	})
}

// Removed notes that an agent deleted a file that it had not made.
func (w *Watch) Removed(on Machine, file string) {
	if !IsHkctls(file) {
		w.locked(func() {
			w.lose(Loss{Kind: File, ID: on.Name + ":" + file}, "the agent of %s deleted %s", on.Name, file)
		})
	}
}

// IsHkctls reports whether a path is one where only hkctl's user data and images, and the k3s that it runs, make files.
func IsHkctls(file string) bool {
	return slices.ContainsFunc([]string{
		"/etc/hkctl/", "/var/lib/hkctl/", "/usr/local/bin/hk-", layout.UnitDir + "/hk-", layout.K3sDatabaseDir + "/", layout.K3sDataDir + "/server/cred/",
		layout.K3sDataDir + "/server/tls/", layout.K3sServerToken, layout.K3sKubeconfig, layout.K3sNodePassword, layout.K3sDataDir + "/agent/etc/k3s-",
	}, func(prefix string) bool { return strings.HasPrefix(file, prefix) })
}
