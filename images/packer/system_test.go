package packer

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// write makes a file, which can be run, and its folders.
func write(t *testing.T, name, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(name), 0o755))
	must(t, os.WriteFile(name, []byte(text), 0o755))
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	must(t, err)
	return string(text)
}

// withPrograms returns a command that finds the folder's programs first.
func withPrograms(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command("sh", args...)
	cmd.Env = []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
	return cmd
}

// configured returns the root of an image with these files, after configure.sh.
func configured(t *testing.T, files ...string) string {
	t.Helper()
	root := t.TempDir()
	for _, name := range files {
		write(t, root+name, "")
	}
	for range 2 {
		if out, err := exec.Command("sh", "configure.sh", root).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	return root
}

func TestTheBootLoaderStillHearsOfAGoodBoot(t *testing.T) {
	const unit, fallbacks = "/etc/systemd/system/health-checker.service", "/var/lib/misc/transactional-update.state"
	root := configured(t, "/usr/lib/systemd/system/health-checker.service", fallbacks)
	text := read(t, root+unit)
	if !strings.Contains(text, "health_checker_flag=0") || !strings.Contains(text, "RequiredBy=boot-complete.target") || strings.Contains(text, "After=") {
		t.Errorf("the unit is %q", text)
	}
	if _, err := os.Stat(root + fallbacks); err == nil {
		t.Error("GRUB can still fall back to a snapshot with no agent")
	}
	if _, err := os.Lstat(configured(t) + unit); err == nil {
		t.Error("an image with no health-checker got its unit")
	}
}

func TestUpdatesAreOffBeforeTheBuildersTransactionAndSecondBoot(t *testing.T) {
	steps := read(t, "snapshot.pkr.hcl")
	if at := strings.Index(steps, "/hold-updates.sh"); at < 0 || at > strings.Index(steps, "/packages.sh") {
		t.Error("the transaction starts from a system that still updates itself")
	}
	// The timer has fired already, and this image has no rebootmgr.
	root, dir := t.TempDir(), t.TempDir()
	write(t, dir+"/systemctl", `#!/bin/sh
case "$*" in
"is-active transactional-update.timer") echo active ;;
"is-active transactional-update.service") echo activating; exit 3 ;;
*rebootmgr.service) echo inactive; exit 4 ;;
*) echo "$*" ;;
esac
`)
	out, err := withPrograms(dir, "hold-updates.sh", root).CombinedOutput()
	if err != nil || string(out) != "stop transactional-update.timer\nstop transactional-update.service\n" {
		t.Errorf("it ran %q: %v", out, err)
	}
	for _, unit := range []string{"transactional-update.timer", "rebootmgr.service"} {
		if target, _ := os.Readlink(root + "/etc/systemd/system/" + unit); target != os.DevNull {
			t.Errorf("%s leads to %q", unit, target)
		}
	}
	if got := read(t, root+"/etc/transactional-update.conf"); got != "REBOOT_METHOD=none\n" {
		t.Errorf("its settings are %q", got)
	}
}

func TestCloudInitWaitsForALateCard(t *testing.T) {
	dropIn := read(t, configured(t)+"/etc/systemd/system/cloud-init-local.service.d/hkctl.conf")
	wait := regexp.MustCompile(`ExecStartPre=-.* -c '(.*)'`).FindStringSubmatch(dropIn)
	if wait == nil {
		t.Fatalf("no wait in %q", dropIn)
	}
	// The card comes during the second pause. The loopback interface, with no device, is always there.
	dir := t.TempDir()
	write(t, dir+"/net/lo/address", "")
	write(t, dir+"/sleep", fmt.Sprintf("#!/bin/sh\ncd '%s'\n[ -e pauses ] && mkdir -p net/eth0/device\necho >>pauses\n", dir))
	write(t, dir+"/udevadm", "#!/bin/sh\n")
	for range 2 {
		must(t, withPrograms(dir, "-c", strings.ReplaceAll(wait[1], "/sys/class", "'"+dir+"'")).Run())
		if pauses := len(read(t, dir+"/pauses")); pauses != 2 {
			t.Errorf("%d pauses, want 2, and none once the card is there", pauses)
		}
	}
}

func TestFewOSSnapshotsAreKept(t *testing.T) {
	root := t.TempDir()
	settings := root + "/etc/snapper/configs/root"
	write(t, settings, "NUMBER_LIMIT=\"2-10\"\nNUMBER_LIMIT_IMPORTANT=\"4-10\"\nNUMBER_MIN_AGE=\"1800\"\nTIMELINE_CREATE=\"yes\"\n")
	must(t, exec.Command("sh", "configure.sh", root).Run())
	if got := read(t, settings); got != "NUMBER_LIMIT=\"4\"\nNUMBER_LIMIT_IMPORTANT=\"4\"\nNUMBER_MIN_AGE=\"1800\"\nTIMELINE_CREATE=\"no\"\n" {
		t.Errorf("snapper's settings are %q", got)
	}
}

func TestTheTransactionFailsOnlyIfZypperDid(t *testing.T) {
	// 4 is an error of the library, 8 a failed install, and 104 an unknown package.
	for status, installed := range map[int]bool{0: true, 106: true, 107: true, 4: false, 8: false, 104: false} {
		dir := t.TempDir()
		for _, program := range []string{"mkdir", "rpm", "restorecon"} {
			write(t, filepath.Join(dir, program), "#!/bin/sh\n")
		}
		write(t, dir+"/zypper", fmt.Sprintf("#!/bin/sh\necho \"$2\"\n[ \"$2\" != install ] || exit %d\n", status))
		out, err := withPrograms(dir, "transaction.sh", "").Output()
		if locked := strings.Contains(string(out), "addlock"); (err == nil) != installed || locked != installed {
			t.Errorf("after zypper's status %d: %v, having run %q", status, err, out)
		}
	}
}
