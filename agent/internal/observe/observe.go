// Package observe watches the machine for evidence: disks, memory, the clock,
// SELinux denials, the out-of-memory killer and k3s's certificates.
package observe

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/agent/internal/status"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const interval = 2 * time.Second

// Observer posts the machine's part of each health report.
type Observer struct {
	host      host.Host
	disk      disk.Disk
	store     *state.Store
	collector *status.Collector

	kernel       kernelLog
	certificates certificates
	release      string
	// told is the last health that was worth a report, and offset how far the clock was then from the monotonic one.
	told   *pb.NodeHealth
	began  time.Time
	offset time.Duration
}

// New returns an observer that has posted its first look at the machine.
func New(h host.Host, store *state.Store, collector *status.Collector) *Observer {
	o := &Observer{host: h, disk: disk.Of(h), store: store, collector: collector, began: time.Now()}
	o.kernel = kernelLog{host: h, news: pause.NewSignal()}
	o.release = ReleaseField(o.disk, "PRETTY_NAME")
	o.post()
	return o
}

// Run returns when ctx ends.
func (o *Observer) Run(ctx context.Context) {
	var follower sync.WaitGroup
	defer follower.Wait()
	follower.Go(func() { o.kernel.follow(ctx) })
	// The short pause keeps a storm of denials from becoming a storm of reports.
	for pause.Until(ctx, o.kernel.news, interval) {
		o.post()
		pause.For(ctx, interval/8)
	}
}

func (o *Observer) post() {
	mode := o.host.SELinux.Mode()
	if mode != host.SELinuxOff {
		o.kernel.readAuditLog()
	}
	health := &pb.NodeHealth{
		OsRelease:             o.release,
		SelinuxEnforcing:      mode == host.SELinuxEnforcing,
		RebootNeeded:          o.disk.Exists("/run/reboot-needed") || o.disk.Exists("/run/reboot-required"),
		K3SCertificatesExpire: o.certificates.expiry(o.disk),
	}
	health.Denials, health.OomKills = o.kernel.recent()
	health.MemoryTotalBytes, health.MemoryAvailableBytes, _ = o.host.OS.Memory()
	health.Disks = o.disks()

	offset := o.host.OS.Now().Round(0).Sub(o.began.Round(0)) - time.Since(o.began)
	jumped := (offset - o.offset).Abs() > time.Second
	urgent := jumped || o.told == nil || differs(o.told, health)
	o.collector.Post(status.Machine, health, false)
	if urgent {
		o.told, o.offset = health, offset
		o.collector.Changed.Raise()
	}
}

// differs ignores the steady small movements of free memory and disk.
func differs(old, now *pb.NodeHealth) bool {
	moved := func(a, b, total uint64) bool { return max(a, b)-min(a, b) > max(min(a, b)/4, total/200) }
	sameDisk := func(a, b *pb.Disk) bool {
		return a.GetPath() == b.GetPath() && !moved(a.GetFreeBytes(), b.GetFreeBytes(), b.GetTotalBytes())
	}
	return moved(old.GetMemoryAvailableBytes(), now.GetMemoryAvailableBytes(), now.GetMemoryTotalBytes()) ||
		!slices.EqualFunc(old.GetDisks(), now.GetDisks(), sameDisk) ||
		!slices.Equal(old.GetDenials(), now.GetDenials()) || !slices.Equal(old.GetOomKills(), now.GetOomKills()) ||
		old.GetSelinuxEnforcing() != now.GetSelinuxEnforcing() || old.GetRebootNeeded() != now.GetRebootNeeded() ||
		!proto.Equal(old.GetK3SCertificatesExpire(), now.GetK3SCertificatesExpire())
}

// disks names each of the system's file systems once, and then the volumes.
func (o *Observer) disks() []*pb.Disk {
	var disks []*pb.Disk
	for _, path := range []string{"/var", "/", layout.K3sDataDir, "/usr/local"} {
		total, free, err := o.host.OS.Disk(path)
		if err == nil && !slices.ContainsFunc(disks, func(d *pb.Disk) bool { return d.GetTotalBytes() == total }) {
			disks = append(disks, &pb.Disk{Path: path, TotalBytes: total, FreeBytes: free})
		}
	}
	for _, mount := range o.store.Desired().GetMounts() {
		if total, free, err := o.host.OS.Disk(mount.GetPath()); err == nil {
			disks = append(disks, &pb.Disk{Path: mount.GetPath(), TotalBytes: total, FreeBytes: free})
		}
	}
	return disks
}

// ReleaseField returns a field of os-release, or "".
func ReleaseField(d disk.Disk, name string) string {
	data, _ := d.Read("/etc/os-release")
	for line := range strings.Lines(string(data)) {
		if value, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok {
			return fault.Text(strings.Trim(value, `"'`))
		}
	}
	return ""
}
