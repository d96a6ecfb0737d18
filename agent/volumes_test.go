package agent_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func withVolume(device, dir, filesystem string) func(*pb.DesiredState) {
	return func(d *pb.DesiredState) {
		d.Mounts = append(d.Mounts, &pb.Mount{Device: device, Path: dir, Filesystem: filesystem})
	}
}

func TestANewVolumeIsLabelledForPodsUnlessTheSystemUsesItsFolder(t *testing.T) {
	for dir, want := range map[string]string{
		"/var/data":                    "container_file_t",
		"/var/lib/longhorn":            "container_file_t",
		layout.K3sDataDir + "/storage": "container_file_t",
		layout.K3sDataDir:              "container_var_lib_t",
		"/var/lib/rancher":             "var_lib_t",
		"/var/lib/hkctl/controller":    "var_lib_t",
		"/var/log":                     "var_log_t",
	} {
		t.Run(dir, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.AddDevice("/dev/sdb", "")
				w.converged(withVolume("/dev/sdb", dir, "ext4"))
				for _, name := range []string{dir, dir + "/lost+found"} {
					w.check(name+" is "+want+", and is "+w.label(name), strings.Contains(w.label(name), ":"+want+":"))
				}
				w.reboot()
				w.check("k3s runs", w.sound())
				w.quiet()
			})
		})
	}
}

func TestAVolumeKeepsTheLabelsThatItsUsersGaveIt(t *testing.T) {
	const own = "system_u:object_r:container_file_t:s0:c1,c2"
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/sdb", "xfs")
		w.converged(withVolume("/dev/sdb", "/var/data", "xfs"))
		w.WriteFile("/var/data/db/table", nil, 0o600)
		w.check("a new file is for pods too", w.label("/var/data/db/table") == memhost.PodLabel)
		w.must(w.Host().SELinux.SetLabel("/var/data", own))
		w.must(w.Host().SELinux.SetLabel("/var/data/db/table", memhost.NoLabel))
		w.reboot()
		w.check("nothing was relabelled", w.label("/var/data") == own && w.label("/var/data/db/table") == memhost.NoLabel)

		// So it is on a volume that an older agent mounted.
		w.must(w.Host().SELinux.SetLabel("/var/data", memhost.NoLabel))
		w.restartAgent()
		w.check("only the root is labelled", w.label("/var/data") == memhost.PodLabel && w.label("/var/data/db/table") == memhost.NoLabel)
		w.quiet()
	})
}

func TestWhatLiesOnAVolumeWaitsForIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/inner", "ext4")
		w.controller.Edit(func(d *pb.DesiredState) {
			server(d)
			withVolume("/dev/inner", "/var/data/inner", "ext4")(d)
			withVolume("/dev/outer", "/var/data", "ext4")(d)
			d.Files = append(d.Files, &pb.File{Path: "/var/data/conf/app"})
		})
		w.Boot()
		time.Sleep(10 * time.Second)
		w.check("nothing is put where the volume would hide it", !w.Exists("/var/data"))
		w.AddDevice("/dev/outer", "ext4")
		w.within(5*time.Second, "k3s runs", w.sound)
		w.check("all of it is there", w.Exists("/var/data/inner/lost+found") && w.label("/var/data/conf") == memhost.PodLabel)
	})
}

func TestAFileSystemGrowsWithItsVolume(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/sdb", "ext4")
		w.AddDevice("/dev/sdc", "xfs")
		// The second holds another file system than the one that is asked for.
		w.converged(withVolume("/dev/sdb", "/var/a", "ext4"), withVolume("/dev/sdc", "/var/b c", "ext4"))
		w.GrowDevice("/dev/sdb", 20<<30)
		w.GrowDevice("/dev/sdc", 30<<30)
		w.within(3*time.Second, "both grow", func() bool {
			return w.FilesystemSize("/dev/sdb") == 20<<30 && w.FilesystemSize("/dev/sdc") == 30<<30
		})
		w.quiet()

		w.Program("resize2fs", func(context.Context, host.Command) int { return 1 })
		w.GrowDevice("/dev/sdb", 40<<30)
		w.reboot()
		w.check("a failure is named, and holds k3s back from nothing", w.problem(pb.Cause_CAUSE_COMMAND_FAILED) != nil && w.active(k3sUnit))
	})
}

func TestAVolumeIsNeverMountedOverFiles(t *testing.T) {
	inWorld(t, func(w *world) {
		refused := func() bool {
			return strings.Contains(w.problem(pb.Cause_CAUSE_MOUNT_HIDES_FILES).GetError(), "/var/data/db/table") && w.content("/var/data/db/table") == "rows"
		}
		w.AddDevice("/dev/sdb", "ext4")
		w.converged()
		w.WriteFile("/var/data/db/table", []byte("rows"), 0o600)
		w.controller.Edit(withVolume("/dev/sdb", "/var/data", "ext4"))
		w.within(time.Second, "the file is named", refused)
		w.reboot()
		w.check("so it is at boot", refused() && w.ran("mount") == 0)
		w.RemoveAll("/var/data/db/table")
		w.within(5*time.Second, "an empty folder is no obstacle", func() bool { return w.Exists("/var/data/lost+found") && w.sound() })
	})
}

func TestNestedVolumesAreUnmountedInnermostFirstAndCanMove(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/outer", "ext4")
		w.AddDevice("/dev/inner", "ext4")
		w.converged(withVolume("/dev/outer", "/var/a", "ext4"), withVolume("/dev/inner", "/var/a/b", "ext4"))
		w.WriteFile("/var/a/b/file", []byte("inner"), 0o600)
		w.WriteFile("/var/a/file", []byte("outer"), 0o600)
		w.controller.Edit(func(d *pb.DesiredState) { d.Mounts = []*pb.Mount{{Device: "/dev/inner", Path: "/var/a/c"}} })
		w.within(5*time.Second, "it has moved", func() bool { return w.content("/var/a/c/file") == "inner" })
		w.check("the rest is unmounted", !w.Exists("/var/a/file") && !w.Exists("/var/a/b/file"))
	})
}

func TestAnothersMountIsNeitherTakenForTheVolumeNorUnmounted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/sdb", "ext4")
		w.AddDevice("/dev/theirs", "xfs")
		w.converged()
		w.must(w.Host().Files.MkdirAll("/srv", 0o755))
		_, err := w.Host().Commands.Run(w.Context(), host.Command{Argv: []string{"mount", "/dev/theirs", "/srv"}})
		w.must(err)
		w.controller.Edit(withVolume("/dev/sdb", "/srv", "ext4"))
		w.within(time.Second, "it is named", func() bool {
			return strings.Contains(w.problem(pb.Cause_CAUSE_MOUNT_HIDES_FILES).GetError(), "/dev/theirs")
		})
		w.apply(func(d *pb.DesiredState) { d.Mounts = nil })
		w.check("it stays", w.ran("umount") == 0)
	})
}

func TestAVolumeThatAnOlderAgentMountedOverFilesReturnsAtBoot(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/sdb", "ext4")
		w.converged()
		w.WriteFile("/var/data/hidden", []byte("stale"), 0o600)
		_, err := w.Host().Commands.Run(w.Context(), host.Command{Argv: []string{"mount", "/dev/sdb", "/var/data"}})
		w.must(err)
		w.apply(withVolume("/dev/sdb", "/var/data", "ext4"))
		w.WriteFile("/var/data/live", []byte("rows"), 0o600)
		w.reboot()
		w.within(5*time.Second, "the volume is back", func() bool { return w.content("/var/data/live") == "rows" && w.sound() })
	})
}

func TestAnInheritedVolumeIsNeverFormatted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.AddDevice("/dev/sdb", "")
		w.Boot()
		w.controller.Edit(func(d *pb.DesiredState) {
			server(d)
			d.Mounts = []*pb.Mount{{Device: "/dev/sdb", Path: "/var/data", Filesystem: "ext4", Inherited: true}}
		})
		time.Sleep(time.Minute)
		w.check("it is neither formatted nor mounted", !w.Exists("/var/data/lost+found") && !w.sound())
		w.AddDevice("/dev/sdb", "xfs") // As fsck would.
		time.Sleep(5 * time.Minute)
		w.check("it is mounted as it is", w.sound() && !w.Exists("/var/data/lost+found"))
	})
}
