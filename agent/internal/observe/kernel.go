package observe

import (
	"bytes"
	"context"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	"github.com/hkctl/hkctl/agent/internal/pause"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	window       = 10 * time.Minute
	keptRecords  = 32
	auditLogPath = "/var/log/audit/audit.log"
	// auditLogTail bounds one read of audit.log.
	auditLogTail = 256 << 10
)

// kernelLog gathers denials and kills. No one source always has a denial, so it
// reads the journal's audit and kernel entries and audit.log.
type kernelLog struct {
	host host.Host
	news pause.Signal

	mu      sync.Mutex
	denials []*pb.Denial
	kills   []kill

	auditMu     sync.Mutex
	auditInode  uint64
	auditOffset int64
}

type kill struct {
	time time.Time
	line string
}

func (k *kernelLog) follow(ctx context.Context) {
	retries := pause.Doubling(time.Second, time.Minute)
	for {
		query := host.JournalQuery{Kernel: true, Since: k.host.OS.Now().Add(-window), Follow: true}
		_ = k.host.Journal.Read(ctx, query, k.take)
		if !pause.For(ctx, retries.NextBackOff()) {
			return
		}
	}
}

func (k *kernelLog) take(entry *pb.JournalEntry) error {
	k.add(string(entry.GetMessage()), entry.GetTime().AsTime())
	return nil
}

func (k *kernelLog) add(line string, at time.Time) {
	denial := parseDenial(line, at)
	if denial == nil && !isOOMKill(line) {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if denial == nil {
		if next := (kill{at, fault.Text(line)}); !slices.Contains(k.kills, next) {
			k.kills = append(k.kills[max(len(k.kills)-keptRecords+1, 0):], next)
			k.news.Raise()
		}
		return
	}
	// Keep one of each kind, the newest, so that a repeating one pushes no other out.
	i := slices.IndexFunc(k.denials, func(d *pb.Denial) bool { return sameKind(d, denial) })
	if i >= 0 {
		if denial.GetTime().AsTime().Sub(k.denials[i].GetTime().AsTime()) < time.Second {
			return
		}
		k.denials = slices.Delete(k.denials, i, i+1)
	}
	k.denials = append(k.denials, denial)
	slices.SortStableFunc(k.denials, func(a, b *pb.Denial) int { return a.GetTime().AsTime().Compare(b.GetTime().AsTime()) })
	k.denials = k.denials[max(len(k.denials)-keptRecords, 0):]
	k.news.Raise()
}

func (k *kernelLog) recent() (denials []*pb.Denial, kills []string) {
	since := k.host.OS.Now().Add(-window)
	k.mu.Lock()
	defer k.mu.Unlock()
	k.denials = slices.DeleteFunc(k.denials, func(d *pb.Denial) bool { return d.GetTime().AsTime().Before(since) })
	k.kills = slices.DeleteFunc(k.kills, func(k kill) bool { return k.time.Before(since) })
	for _, kill := range k.kills {
		kills = append(kills, kill.line)
	}
	return slices.Clone(k.denials), kills
}

// readAuditLog reads the whole lines added since the last call.
func (k *kernelLog) readAuditLog() {
	k.auditMu.Lock()
	defer k.auditMu.Unlock()
	info, err := k.host.Files.Stat(auditLogPath)
	if err != nil {
		return
	}
	if info.Inode != k.auditInode || info.Size < k.auditOffset {
		k.auditInode, k.auditOffset = info.Inode, 0
	}
	if info.Size == k.auditOffset {
		return
	}
	file, err := k.host.Files.Open(auditLogPath)
	if err != nil {
		return
	}
	defer file.Close()
	if k.auditOffset, err = file.Seek(max(k.auditOffset, info.Size-auditLogTail), io.SeekStart); err != nil {
		return
	}
	data, _ := io.ReadAll(io.LimitReader(file, auditLogTail))
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	k.auditOffset += int64(len(data))
	for line := range strings.Lines(string(data)) {
		if at, ok := auditTime(line); ok {
			k.add(strings.TrimSpace(line), at)
		}
	}
}

// DenialOf returns the last denial of access to a file while it had a label, or
// "". It reads the logs afresh, since the follower may be a moment behind.
func (o *Observer) DenialOf(ctx context.Context, file, label string) string {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	o.kernel.readAuditLog()
	_ = o.host.Journal.Read(ctx, host.JournalQuery{Kernel: true, Lines: 200}, o.kernel.take)
	denials, _ := o.kernel.recent()
	for _, denial := range slices.Backward(denials) {
		if path.Base(denial.GetName()) == path.Base(file) && denial.GetTargetContext() == label {
			return denial.GetLine()
		}
	}
	return ""
}
