package agent_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/originals"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// withFiles gives the node these files, besides k3s's.
func withFiles(content string, names ...string) func(*pb.DesiredState) {
	return func(d *pb.DesiredState) {
		d.Files = d.Files[:1]
		for _, name := range names {
			d.Files = append(d.Files, &pb.File{Path: name, Content: []byte(content), Mode: 0o644})
		}
	}
}

func (w *world) stat(name string) host.FileInfo {
	w.Helper()
	info, err := w.Host().Files.Stat(name)
	w.must(err)
	return info
}

func TestOriginalsReturn(t *testing.T) {
	for name, between := range map[string]func(*world){
		"at once":        func(*world) {},
		"after a reboot": (*world).reboot,
		// So it is after a kill between the write and the saving of the ledger.
		"with the ledger lost": func(w *world) {
			w.Shutdown()
			w.must(os.Remove(filepath.Join(w.stateDir, "agent.db")))
			w.controller.Edit(withFiles(""))
			w.reboot()
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				files, owner := w.Host().Files, host.Owner{UID: 7, GID: 8}
				w.WriteFile("/etc/hosts", []byte("original"), 0o640)
				w.must(files.Chown("/etc/hosts", owner))
				w.must(files.Chmod("/etc/hosts", fs.ModeSetgid|0o640))
				w.WriteFile("/etc/same", []byte("first"), 0o644)
				w.must(files.Symlink("hosts", "/etc/link"))
				w.must(files.MkdirAll("/etc/folder", 0o750))
				names := []string{"/etc/hosts", "/etc/same", "/etc/link", "/etc/folder", "/etc/new"}
				w.converged(withFiles("first", names...))
				w.apply(withFiles("second", names...))
				w.check("all are written", !slices.ContainsFunc(names, func(name string) bool { return w.content(name) != "second" }))
				between(w)
				w.apply(withFiles(""))
				hosts := w.stat("/etc/hosts")
				w.check("the file is back", w.content("/etc/hosts") == "original" && hosts.Owner == owner && hosts.Mode == fs.ModeSetgid|0o640)
				w.check("one that matched at first is back", w.content("/etc/same") == "first")
				w.check("the link and the folder are back", w.stat("/etc/link").Target == "hosts" && w.stat("/etc/folder").Mode == fs.ModeDir|0o750)
				kept, err := files.List(originals.Dir)
				w.check("what the agent made is gone", !w.Exists("/etc/new") && err == nil && len(kept) == 0)
			})
		})
	}
}

func TestAFileOfAnOlderAgentIsDeletedOnlyAtHkctlsOwnPaths(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged(withFiles("first", "/etc/hosts", layout.K3sRegistries))
		w.RemoveAll(originals.Dir)
		w.restartAgent()
		w.apply(withFiles("second", "/etc/hosts", layout.K3sRegistries))
		w.apply(withFiles(""))
		time.Sleep(time.Second)
		w.check("the file stays, and an event says so", w.content("/etc/hosts") == "second" && w.event("/etc/hosts was left") != nil)
		w.check("hkctl's own is gone", !w.Exists(layout.K3sRegistries))
	})
}

func TestAnOriginalOnAVolumeReturnsToTheVolume(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/sdb", "ext4")
		w.converged(withVolume("/dev/sdb", "/var/data", "ext4"))
		w.WriteFile("/var/data/conf", []byte("original"), 0o600)
		w.apply(withFiles("ours", "/var/data/conf"))
		w.Shutdown()
		w.RemoveAll("/dev/sdb")
		w.controller.Edit(withFiles(""))
		w.reboot()
		w.check("it waits for the volume", !w.Exists("/var/data/conf"))
		w.AddDevice("/dev/sdb", "ext4")
		w.within(10*time.Second, "it is back", func() bool { return w.content("/var/data/conf") == "original" && w.Exists("/var/data/lost+found") })
	})
}

func TestOnlyWhatTheAgentSwitchedOnIsSwitchedOff(t *testing.T) {
	const ports = "/proc/sys/net/ipv4/ip_local_reserved_ports"
	inWorld(t, func(w *world) {
		names := []string{"on.service", "off.service"}
		for _, name := range names {
			w.WriteFile(layout.UnitDir+"/"+name, []byte("[Service]\nType=notify\nExecStart="+layout.ControllerBinary+"\n[Install]\nWantedBy=multi-user.target\n"), 0o644)
		}
		w.Enable("on.service")
		w.converged()
		w.WriteFile(ports, []byte("\n"), 0o644)
		w.apply(func(d *pb.DesiredState) {
			d.Sysctls = []*pb.Sysctl{{Key: "net.ipv4.ip_local_reserved_ports", Value: "80"}}
			for _, name := range names {
				d.Units = append(d.Units, &pb.Unit{Name: name, Running: true})
			}
		})
		time.Sleep(5 * time.Second)
		w.check("both run", w.active("on.service") && w.active("off.service") && w.content(ports) == "80\n")
		w.apply(server, func(d *pb.DesiredState) { d.Sysctls = nil })
		time.Sleep(5 * time.Second)
		w.check("the system's unit runs on", w.active("on.service") && w.unit("on.service").FileState == "enabled")
		w.check("the other is off again", !w.active("off.service") && w.unit("off.service").FileState == "disabled")
		w.check("the sysctl is empty again", w.content(ports) == "\n")
	})
}

// killedFiles changes nothing from some step on, and holds the agent's database as it was then.
type killedFiles struct {
	host.Files
	database string

	mu sync.Mutex
	// stepsLeft is negative while no kill is due.
	stepsLeft int
	saved     []byte
}

func (k *killedFiles) step(do func() error) (err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stepsLeft != 0 {
		k.stepsLeft--
		return do()
	}
	if k.saved == nil {
		k.saved, err = os.ReadFile(k.database)
	}
	return errors.Join(errors.New("killed"), err)
}

func (k *killedFiles) Create(name string, mode fs.FileMode) (file io.WriteCloser, err error) {
	err = k.step(func() (err error) { file, err = k.Files.Create(name, mode); return err })
	return file, err
}

func (k *killedFiles) Rename(from, to string) error {
	return k.step(func() error { return k.Files.Rename(from, to) })
}

func (k *killedFiles) Remove(name string) error {
	return k.step(func() error { return k.Files.Remove(name) })
}

// killAfter sets the next kill, and returns the database that the last one left, if it came.
func (k *killedFiles) killAfter(steps int) (saved []byte) {
	k.mu.Lock()
	defer k.mu.Unlock()
	saved, k.saved, k.stepsLeft = k.saved, nil, steps
	return saved
}

func TestOriginalsOutliveAKillAtEachStep(t *testing.T) {
	listed, dropped := withFiles("ours", "/etc/hosts", "/etc/new"), withFiles("")
	// The desired state after the kill may be either.
	for name, next := range map[string]func(*pb.DesiredState){"listed": listed, "dropped": dropped} {
		t.Run(name, func(t *testing.T) {
			steps := 0
			for killed := true; killed; steps++ {
				inWorld(t, func(w *world) {
					files := &killedFiles{Files: w.Host().Files, database: filepath.Join(w.stateDir, "agent.db"), stepsLeft: -1}
					w.files = files
					w.WriteFile("/etc/hosts", []byte("original"), 0o644)
					w.converged()
					files.killAfter(steps)
					for _, edit := range []func(*pb.DesiredState){listed, dropped} {
						w.controller.Edit(edit)
						time.Sleep(time.Second)
					}
					w.Shutdown()
					database := files.killAfter(-1)
					if killed = database != nil; killed {
						w.must(os.WriteFile(files.database, database, 0o600))
					}
					w.controller.Edit(next)
					w.reboot()
					w.apply(dropped)
					if w.content("/etc/hosts") != "original" || w.Exists("/etc/new") {
						w.Errorf("killed after %d steps: /etc/hosts holds %q, and /etc/new %q", steps, w.content("/etc/hosts"), w.content("/etc/new"))
					}
				})
			}
			if steps < 10 {
				t.Errorf("only %d steps were tried", steps)
			}
		})
	}
}
