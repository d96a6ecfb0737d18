package systemd

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const victimVariable = "HKCTL_TEST_LAB_TO_KILL"

func TestKilledLabLeavesNothing(t *testing.T) {
	w := newWorld(t)
	if os.Getenv(victimVariable) != "" {
		w.boot(server(2))
		w.run(2, "true")
		fmt.Println("lab", w.guests[2].boot.process.Pid, w.work.path)
		_, _ = io.Copy(io.Discard, os.Stdin) // Until killed.
		return
	}
	victim := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	victim.Env = append(os.Environ(), victimVariable+"=1")
	stdin, err := victim.StdinPipe()
	must(t, err)
	defer stdin.Close()
	stdout, err := victim.StdoutPipe()
	must(t, err)
	must(t, victim.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
	if err != nil || fields[0] != "lab" {
		t.Fatalf("the other lab said %q, %v", line, err)
	}
	pid, dir := fields[1], fields[2]
	hasDisk := func() bool {
		files, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
		return slices.ContainsFunc(files, func(file string) bool {
			backing, _ := os.ReadFile(file)
			return strings.Contains(string(backing), filepath.Base(dir))
		})
	}
	if !hasDisk() {
		t.Error("the other lab's disk was not found while it ran")
	}

	must(t, victim.Process.Kill())
	_ = victim.Wait()
	eventually(t, func() error {
		if _, err := os.Readlink("/proc/" + pid + "/exe"); err == nil || hasDisk() {
			return fmt.Errorf("the machine, process %s, or its disk outlives its lab", pid)
		}
		return nil
	})

	newWorld(t)
	cgroups, err := parentCgroup()
	must(t, err)
	if _, err := os.Stat(dir); err == nil || len(cgroups.child(filepath.Base(dir)).groups()) > 0 {
		t.Errorf("the next lab did not sweep %s or its cgroups", dir)
	}
	if _, err := os.Stat(w.work.path); err != nil || len(w.work.cgroup.groups()) == 0 {
		t.Errorf("the next lab swept one that is alive: %v", err)
	}
}

func TestCloseEndsWhatTheCommandLeftBehind(t *testing.T) {
	w := newWorld(t)
	straggler := exec.Command("sleep", "120")
	must(t, w.Start(straggler))
	must(t, w.Close())
	if straggler.Wait() == nil {
		t.Error("a process outlived the lab")
	}
}
