package systemd

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/machine"
)

const countingUserData = `#cloud-config
write_files: [{path: /etc/greeting, content: hello}]
bootcmd: ["echo >>/var/boots"]
runcmd: ["echo >>/var/first-boots"]
`

const booted = "systemctl is-system-running --wait || systemctl --failed"

func TestMachineLifecycle(t *testing.T) {
	w := newWorld(t)
	s := server(2)
	s.UserData, s.Image = countingUserData, machine.Image{OS: "microos", Baked: true}
	w.boot(s)
	w.await(2, "systemctl is-active cloud-final", "active")
	w.expect(2, "cat /etc/greeting; echo; hostname; cloud-init status", "hello\nserver-2\nstatus: done")
	w.expect(2, "systemctl --failed --plain --no-legend", "")
	w.expect(2, "systemctl is-enabled hk-agent; systemctl is-enabled hk-controller containerd || true", "enabled\ndisabled\ndisabled")
	w.run(2, "touch /usr/local/bin/new; etcdutl version; kubectl version --client; test -s /opt/lab/images/pause.tar")
	w.refuse(2, "touch /usr/bin/new")
	w.refuse(2, "touch /opt/lab/bin/new")
	w.refuse(2, "echo 1 >/proc/sys/kernel/sysrq")
	const identity = "cat /etc/machine-id"
	machineID, bootID := w.run(2, identity), w.run(2, "cat /proc/sys/kernel/random/boot_id")

	must(t, w.Power(t.Context(), 2, machine.Reboot))
	w.await(2, "systemctl is-active cloud-final; wc -l </var/boots; wc -l </var/first-boots", "active\n2\n1")
	w.expect(2, identity, machineID)
	w.refuse(2, "grep "+bootID+" /proc/sys/kernel/random/boot_id")
	w.expect(2, "journalctl --list-boots --quiet | wc -l", "2")

	must(t, w.Power(t.Context(), 2, machine.Reset))
	w.await(2, "wc -l </var/boots", "3")

	must(t, w.Power(t.Context(), 2, machine.Shutdown))
	eventually(t, func() error {
		if w.Running(2) {
			return errors.New("the machine still runs after a shutdown")
		}
		return nil
	})
	if _, err := w.try(2, "true"); err == nil || !strings.Contains(err.Error(), "server-2 is off") {
		t.Errorf("exec on a machine that is off: %v", err)
	}

	must(t, w.Delete(t.Context(), 2))
	w.boot(server(2))
	w.expect(2, booted, "running")
	w.run(2, "touch /usr/bin/new; test ! -e /etc/greeting; test ! -e /usr/local/bin/hk-agent; command -v curl openssl python3")
	w.run(2, "apt-get update; apt-get install --yes open-iscsi nfs-common; modprobe iscsi_tcp; systemctl enable --now iscsid")
	w.run(2, "mkswap $(zramctl --find --size 1048576); swapon --priority 100 /dev/zram0; grep zram0 /proc/swaps; swapoff /dev/zram0")
	w.expect(2, "wc -l </proc/swaps", "1")
	w.refuse(2, "swapon /etc/passwd")
	w.refuse(2, "apt-get install --yes no-such-package")
}

// A shutdown stops every process for a moment, and cannot end until all have been reaped.
func TestCommandThatWasStoppedForAMomentEnds(t *testing.T) {
	w := newWorld(t)
	w.boot(server(2))
	w.expect(2, booted, "running")
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	status, err := w.Exec(ctx, 2, machine.Command{Args: []string{"sh", "-c", "(sleep 1; kill -CONT $$) & kill -STOP $$; exit 7"}})
	if status != 7 || err != nil {
		t.Errorf("exec gave status %d and error %v", status, err)
	}
}

func TestExecAndVolumes(t *testing.T) {
	w := newWorld(t)
	volume := machine.Volume{ID: 7, SizeGB: 10, Device: "/dev/disk/by-id/scsi-0HC_Volume_7", Format: "ext4"}
	first, second := server(2), server(3)
	first.Volumes = []machine.Volume{volume}
	w.boot(first, second)

	var out strings.Builder
	status, err := w.Exec(t.Context(), 2, machine.Command{
		Args: []string{"sh", "-c", `cat; echo "$0"; exit 7`, "a 'b'"}, Stdin: strings.NewReader("in "), Stdout: &out})
	if status != 7 || err != nil || out.String() != "in a 'b'\n" {
		t.Errorf("exec gave status %d, error %v and output %q", status, err, &out)
	}

	w.run(2, "mount "+volume.Device+" /mnt; echo kept >/mnt/data; umount /mnt")
	first.Volumes = nil
	must(t, w.Update(t.Context(), first))
	w.refuse(2, "test -e "+volume.Device)
	volume.SizeGB = 20
	second.Volumes = []machine.Volume{volume}
	must(t, w.Update(t.Context(), second))
	w.expect(3, "mount "+volume.Device+" /mnt; cat /mnt/data; blockdev --getsize64 "+volume.Device, "kept\n21474836480")
}

// BenchmarkBoot times a new machine from its creation until cloud-init has finished.
func BenchmarkBoot(b *testing.B) {
	if err := Available(); err != nil {
		b.Skip("cannot run systemd machines:", err)
	}
	lab, err := New(b.Context(), Options{Progress: b.Output()})
	if err != nil {
		b.Fatal(err)
	}
	defer lab.Close()
	s := server(2)
	s.UserData = countingUserData
	for b.Loop() {
		err := errors.Join(lab.Create(b.Context(), s), lab.Power(b.Context(), s.ID, machine.PowerOn))
		if err == nil {
			err = lab.guests[s.ID].shell(b.Context(), booted+"; test -e /var/first-boots")
		}
		b.StopTimer()
		if err := errors.Join(err, lab.Delete(b.Context(), s.ID)); err != nil {
			b.Fatal(err)
		}
		b.StartTimer()
	}
}
