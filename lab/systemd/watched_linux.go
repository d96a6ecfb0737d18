package systemd

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/watch"
	"github.com/hkctl/hkctl/proto/layout"
)

// Logs in a machine, which outlast a boot.
const (
	// mountLog is written by the wrapper of mount and umount.
	mountLog = "/var/log/hk-lab-mounts.log"
	// auditLog is the API server's.
	auditLog = "/var/log/hk-lab-audit.log"
)

// watchedTrees are where a deleted file is noticed.
var watchedTrees = []string{"/etc", "/home", "/root", "/srv", "/usr/local", "/var/lib/rancher/k3s/server/manifests", "/var/lib/rancher/k3s/storage"}

// agentsFiles are the files that an agent makes on every worker, and that have no "hkctl" in their paths.
var agentsFiles = []string{layout.K3sBinary, layout.K3sConfig, layout.K3sRegistries, layout.UnitDir + "/" + layout.K3sAgentUnit}

// inspection is what the lab has read of a machine for the watch.
type inspection struct {
	// others has the files that came with Debian or from a command of the test's. It is nil before the first look.
	others map[string]bool
	// read is how many bytes of each log have been reported.
	read map[string]int
}

// Inspect tells the watch what has happened on the running machines. Each is also inspected before it loses power.
func (b *Backend) Inspect() {
	b.mu.Lock()
	guests := make([]*guest, 0, len(b.guests))
	for _, g := range b.guests {
		guests = append(guests, g)
	}
	b.mu.Unlock()
	for _, g := range guests {
		g.mu.Lock()
		g.inspect()
		g.mu.Unlock()
	}
}

// bootedRoot returns the machine's root folder, once that is its own. The caller holds g.mu, as for all below.
func (g *guest) bootedRoot() (string, bool) {
	if g.boot == nil {
		return "", false
	}
	_, err := os.Stat(g.boot.root() + "/usr/lib/hk-lab")
	return g.boot.root(), err == nil
}

func (g *guest) inspect() {
	root, up := g.bootedRoot()
	if !up {
		return
	}
	if g.seen.others == nil {
		g.seen = inspection{others: filesUnder(g.layers[len(g.layers)-1]), read: map[string]int{}}
		for file := range g.seen.others {
			if slices.ContainsFunc(removedAtFirstBoot, func(removed string) bool { return strings.HasPrefix(file, "/"+removed) }) {
				delete(g.seen.others, file)
			}
		}
	}
	on := watch.Machine{ServerID: g.server.ID, Name: g.server.Name}
	for _, line := range g.newLines(root, mountLog) {
		var m struct {
			Program, Device, Dir string
			Before, After        []string
		}
		switch err := json.Unmarshal(line, &m); {
		case err != nil: // A power cut or a full disk cut it short.
		case m.Program == "mount":
			g.lab.watch.Mounted(on, m.Dir, m.Before, m.After)
		default:
			g.lab.watch.Unmounted(on, m.Device, m.Before)
		}
		for _, file := range m.Before {
			delete(g.seen.others, file) // It is out of sight, and not deleted.
		}
	}
	missing := g.missing(root)
	if _, up := g.bootedRoot(); up { // All is missing on a machine that has just gone down.
		for _, file := range missing {
			g.lab.watch.Removed(on, file)
		}
	}
	for _, line := range g.newLines(root, auditLog) {
		if write, ok := auditedWrite(line); ok {
			g.lab.watch.WroteToKubernetes(write)
		}
	}
}

// missing forgets and returns the others' files that are gone.
func (g *guest) missing(root string) (files []string) {
	for file := range g.seen.others {
		if _, err := os.Lstat(root + file); os.IsNotExist(err) {
			files = append(files, file)
			delete(g.seen.others, file)
		}
	}
	return files
}

func filesUnder(root string) map[string]bool {
	files := map[string]bool{}
	for _, tree := range watchedTrees {
		_ = filepath.WalkDir(root+tree, func(name string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				files[strings.TrimPrefix(name, root)] = true
			}
			return nil // A tree may be missing, or change meanwhile.
		})
	}
	return files
}

func (g *guest) newLines(root, log string) [][]byte {
	data, _ := os.ReadFile(root + log) // It is missing until its first line.
	end := bytes.LastIndexByte(data, '\n') + 1
	if end <= g.seen.read[log] {
		return nil
	}
	lines := slices.Collect(bytes.Lines(data[g.seen.read[log]:end]))
	g.seen.read[log] = end
	return lines
}

// byTheTest takes the files that come and go until done is called for the test's doing.
func (g *guest) byTheTest() (done func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	root, up := g.bootedRoot()
	if !up {
		return func() {}
	}
	g.inspect()
	life, before := g.boot, filesUnder(root)
	return func() {
		g.mu.Lock()
		defer g.mu.Unlock()
		if _, up := g.bootedRoot(); !up || g.boot != life || g.seen.others == nil {
			return
		}
		g.missing(root)
		for file := range filesUnder(root) {
			if !before[file] && !strings.Contains(file, "hkctl") && !slices.Contains(agentsFiles, file) { // The agent may be writing too.
				g.seen.others[file] = true
			}
		}
	}
}

// auditedWrite reads a line of the audit log.
func auditedWrite(line []byte) (watch.KubeWrite, bool) {
	var event struct {
		Verb, UserAgent, RequestURI string
		RequestReceivedTimestamp    time.Time
		ObjectRef                   struct{ Resource, Namespace, Name string }
		ResponseStatus              struct{ Code int }
		ResponseObject              struct {
			Metadata struct {
				Name, UID   string
				Annotations map[string]string
			}
			// Details is in the answer to a deletion that is done at once.
			Details struct{ UID string }
			Spec    struct {
				NodeAffinity struct {
					Required struct {
						NodeSelectorTerms []struct {
							MatchExpressions []struct {
								Key    string
								Values []string
							}
						}
					}
				}
			}
		}
	}
	err := json.Unmarshal(line, &event)
	// An apply on the server side creates by a patch.
	changes := event.Verb == "delete" && event.ResponseStatus.Code/100 == 2 || event.ResponseStatus.Code == 201
	if err != nil || !changes || strings.Contains(event.RequestURI, "dryRun") {
		return watch.KubeWrite{}, false
	}
	answer := event.ResponseObject
	object := watch.KubeObject{
		Kind: map[string]string{
			"namespaces": "Namespace", "persistentvolumeclaims": "PersistentVolumeClaim", "persistentvolumes": "PersistentVolume",
			"customresourcedefinitions": "CustomResourceDefinition", "nodes": "Node", "services": "Service",
		}[event.ObjectRef.Resource],
		Name: event.ObjectRef.Name, UID: answer.Metadata.UID + answer.Details.UID,
	}
	if object.Kind != "Namespace" {
		object.Namespace = event.ObjectRef.Namespace
	}
	if release := answer.Metadata.Annotations["meta.helm.sh/release-name"]; release != "" {
		object.Release = answer.Metadata.Annotations["meta.helm.sh/release-namespace"] + "/" + release
	}
	for _, term := range answer.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for _, match := range term.MatchExpressions {
			if match.Key == "kubernetes.io/hostname" && len(match.Values) == 1 {
				object.Node = match.Values[0]
			}
		}
	}
	return watch.KubeWrite{
		Object: object, Deleted: event.Verb == "delete", ByHkctl: strings.HasPrefix(event.UserAgent, "hk-controller"), At: event.RequestReceivedTimestamp,
	}, true
}
