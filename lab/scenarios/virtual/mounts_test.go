package virtual

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/proto/layout"
)

// withPoolVolumes gives the pool of a name these volumes, as pairs of name and mount.
func withPoolVolumes(file, pool string, pairs ...string) string {
	var volumes []string
	for i := 0; i < len(pairs); i += 2 {
		volumes = append(volumes, fmt.Sprintf("{name: %s, size: 10G, mount: %s}", pairs[i], pairs[i+1]))
	}
	return strings.Replace(file, "{name: "+pool+",", "{name: "+pool+", volumes: ["+strings.Join(volumes, ", ")+"],", 1)
}

func (w world) machineOf(name string) *memhost.Machine { return w.Sim().Host(w.server(name).ID) }

func (w world) expectContent(server, name, want string) {
	w.t.Helper()
	if got, err := w.machineOf(server).ReadFile(name); string(got) != want {
		w.t.Fatalf("%s on %s holds %q (%v), want %q", name, server, got, err, want)
	}
}

// expectRefusal holds plan and apply to a refusal that mentions some text, and changes nothing at Hetzner.
func (w world) expectRefusal(file, code, mention string) {
	w.t.Helper()
	before := slices.Sorted(slices.Values(w.API.Resources()))
	w.WriteFile("cluster.yaml", file)
	for _, args := range [][]string{{"plan"}, {"apply", "--yes", "--allow-delete"}} {
		if f := w.fails(2, code, args...); !strings.Contains(fmt.Sprint(f), mention) {
			w.t.Errorf("hkctl %v does not mention %q: %+v", args, mention, f)
		}
	}
	w.expect("resources", slices.Sorted(slices.Values(w.API.Resources())), before...)
}

func TestVolumeOverEtcdIsRefusedAndANewPoolGetsIt(t *testing.T) {
	inWorld(t, func(w world) {
		file := cluster(3, 0)
		w.Apply(file)
		for _, dir := range []string{layout.K3sDatabaseDir, "/var/lib/rancher", "/var/lib/kubelet/pods"} {
			w.expectRefusal(withPoolVolumes(file, "cp", "etcd", dir), "mount-refused", "k3s's data")
		}
		renamed := strings.Replace(file, "name: cp,", "name: etcd,", 1)
		w.throughout("etcd has its quorum", w.hasQuorum, func() {
			w.Apply(withPoolVolumes(renamed, "etcd", "etcd", layout.K3sDatabaseDir), "--allow-delete")
		})
		w.expectMembers("prod-etcd-1", "prod-etcd-2", "prod-etcd-3")
		if m := w.machineOf("prod-etcd-1"); !m.Exists(layout.K3sDatabaseDir+"/lost+found") || !m.Exists(layout.K3sEtcdData) {
			w.t.Error("etcd is not on the volume")
		}
		w.expectRefusal(renamed, "mount-refused", "cannot be unmounted")
	})
}

func TestVolumeIsAddedToRunningNodesOnlyWhereItHidesNothing(t *testing.T) {
	inWorld(t, func(w world) {
		file := cluster(1, 2, "addons: {longhorn: {enabled: true}}")
		w.Apply(file)
		w.expectRefusal(withPoolVolumes(file, "general", "data", "/var/longhorn"), "mount-refused", "Longhorn's data")
		w.machineOf("prod-general-2").WriteFile("/var/app/db/table", []byte("rows"), 0o600)
		w.expectRefusal(withPoolVolumes(file, "general", "data", "/var/app"), "mount-refused", "/var/app/db/table")
		w.expectRefusal(withPoolVolumes(file, "general", "data", "/var/log"), "settings-conflict", "/var/log/journal")

		// A file for the new volume must not get there first.
		file += "node: {files: [{path: /var/outer/inner/conf, content: text}]}\n"
		w.Apply(withPoolVolumes(file, "general", "inner", "/var/outer/inner"))
		w.expectContent("prod-general-1", "/var/outer/inner/conf", "text")
		if !w.machineOf("prod-general-1").Exists("/var/outer/inner/lost+found") {
			w.t.Error("the volume is not mounted")
		}
		w.expectRefusal(withPoolVolumes(file, "general", "inner", "/var/outer/inner", "outer", "/var/outer"), "mount-refused", "/var/outer/inner")

		if err := w.machineOf("prod-general-1").Host().Systemd.Stop(w.t.Context(), layout.AgentUnit); err != nil {
			w.t.Fatal(err)
		}
		w.expectRefusal(withPoolVolumes(file, "general", "inner", "/var/outer/inner", "other", "/var/other"), "mount-refused", "it is not known")
	})
}

func TestUnmountingAVolumeIsALoss(t *testing.T) {
	for name, c := range map[string]struct {
		volumes []string
		// at is where the volume's file is afterwards.
		at string
	}{
		"removed": {},
		"renamed": {volumes: []string{"other", "/var/data"}},
		"moved":   {volumes: []string{"data", "/var/data/below"}, at: "/var/data/below/file"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(withPoolVolumes(cluster(1, 1), "general", "data", "/var/data"))
				m, id := w.machineOf("prod-general-1"), w.server("prod-general-1").Volumes[0].ID
				m.WriteFile("/var/data/file", []byte("kept"), 0o600)
				file := withPoolVolumes(cluster(1, 1), "general", c.volumes...)
				w.WriteFile("cluster.yaml", file)
				shown := w.Hkctl(w.t.Context(), "plan", "-o", "json").Stdout
				for _, want := range []string{`"destructive": true`, `"` + strconv.FormatInt(id, 10) + `"`, "kept with its files, and still bills"} {
					if !strings.Contains(shown, want) {
						w.t.Errorf("the plan lacks %s:\n%s", want, shown)
					}
				}
				w.fails(2, "delete-not-allowed", "apply", "--yes")
				w.expectContent("prod-general-1", "/var/data/file", "kept")

				w.Apply(file, "--allow-delete")
				if volume, _, err := w.API.Client().Volume.GetByID(w.t.Context(), id); volume == nil || m.Exists("/var/data/file") {
					w.t.Errorf("want the volume kept and unmounted: %v, %v", volume, err)
				}
				if c.at != "" {
					w.expectContent("prod-general-1", c.at, "kept")
				}
			})
		})
	}
}

func TestOriginalOfANodeFileReturns(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 0))
		m := w.machineOf("prod-cp-1")
		m.WriteFile("/etc/hosts", []byte("127.0.0.1 localhost\n"), 0o644)
		w.Apply(cluster(1, 0, "node: {files: [{path: /etc/hosts, content: mine}, {path: /etc/new, content: mine}]}"))
		w.expectContent("prod-cp-1", "/etc/hosts", "mine")
		w.Apply(cluster(1, 0))
		w.expectContent("prod-cp-1", "/etc/hosts", "127.0.0.1 localhost\n")
		if m.Exists("/etc/new") {
			w.t.Error("the file that the agent made is still there")
		}
	})
}
