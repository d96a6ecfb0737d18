package systemd

import (
	"encoding/json"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// initName is the name under which a program that links this package becomes a machine's first
// process. A process cannot set up its own pid namespace without starting again.
const initName = "hk-lab-machine-init"

// bootPlan is what a machine's first process reads on its standard input.
type bootPlan struct {
	// Scratch is an empty folder to build the machine's mounts in.
	Scratch string
	// Layers make up the image, top first.
	Layers      []string
	ReadOnlyUsr bool
	// Disk is the root disk's device number.
	Disk    uint64
	Cgroups cgroup
	// Hostname, InstanceID and UserData are what Hetzner's metadata service would give cloud-init.
	Hostname, InstanceID, UserData string
	NoCloudInit                    bool
	Volumes                        []volumeDevice
}

// Package initialisation runs on the main thread, which is where namespaces and capabilities
// must be changed for exec to keep them.
func init() {
	if os.Args[0] != initName || os.Getpid() != 1 {
		return
	}
	// The lab reads this file until it ends: with an error, or with nothing once systemd runs.
	const report = 3
	unix.CloseOnExec(report)
	_, _ = unix.Write(report, []byte(becomeMachine().Error()))
	os.Exit(1)
}

// becomeMachine returns only on failure.
func becomeMachine() error {
	var plan bootPlan
	if err := json.NewDecoder(os.Stdin).Decode(&plan); err != nil {
		return fmt.Errorf("read the boot plan: %w", err)
	}
	// The plan arrives once we are in our cgroup, which now becomes the root of what we see.
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	unix.Umask(0)
	m := &mounter{}
	m.root(plan)
	m.seed(plan)
	m.dev(plan)
	m.proc()
	m.sys(plan.Cgroups)
	m.pivot()
	if m.err != nil {
		return m.err
	}
	unix.Umask(0o022)
	// These would reach the host's clock, modules and logs. This prevents accidents, no more.
	for _, capability := range []uintptr{unix.CAP_SYS_TIME, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_SYSLOG,
		unix.CAP_AUDIT_CONTROL, unix.CAP_AUDIT_READ, unix.CAP_WAKE_ALARM, unix.CAP_MAC_ADMIN} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("drop capability %d: %w", capability, err)
		}
	}
	if err := unix.Sethostname([]byte(plan.Hostname)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	const systemd = "/lib/systemd/systemd"
	return fmt.Errorf("start systemd: %w", unix.Exec(systemd, []string{systemd}, []string{"container=hk-lab"}))
}
