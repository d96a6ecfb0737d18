package linux

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	callLimit = 25 * time.Second
	// fileStateLife bounds how long a change goes unseen that touched neither watched folder.
	fileStateLife = time.Minute
)

// systemd polls, and subscribes to nothing: on a node every pod's mounts and
// scopes are units, whose signals would cost more than the polling does.
type systemd struct {
	mu    sync.Mutex
	conn  *dbus.Conn
	known map[string]*knownUnit
}

// knownUnit spares the costly calls while the cheap ones show no change.
type knownUnit struct {
	unit    host.Unit
	changed uint64
	// folders are the change times of the folders that enabling a unit writes to.
	folders  [2]int64
	fileRead time.Time
}

func (s *systemd) connect(ctx context.Context) (*dbus.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conn != nil && s.conn.Connected() {
		return s.conn, nil
	}
	if s.conn != nil {
		s.conn.Close()
	}
	// The context bounds the connection's life, so it is ended only if connecting takes too long.
	life, abandon := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, abandon)()
	// This falls back to systemd's private socket where there is no system bus.
	conn, err := dbus.NewWithContext(life)
	if s.conn = conn; err != nil {
		return nil, fmt.Errorf("connect to systemd: %w", err)
	}
	return conn, nil
}

func (s *systemd) call(ctx context.Context, do func(context.Context, *dbus.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, callLimit)
	defer cancel()
	conn, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return do(ctx, conn)
}

func (s *systemd) Unit(ctx context.Context, name string) (host.Unit, error) {
	var known knownUnit
	s.mu.Lock()
	if last := s.known[name]; last != nil {
		known = *last
	}
	s.mu.Unlock()
	if err := s.call(ctx, func(ctx context.Context, conn *dbus.Conn) error { return known.refresh(ctx, conn, name) }); err != nil {
		return host.Unit{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known == nil {
		s.known = map[string]*knownUnit{}
	}
	s.known[name] = &known
	return known.unit, nil
}

func (k *knownUnit) refresh(ctx context.Context, conn *dbus.Conn, name string) error {
	listed, err := conn.ListUnitsByNamesContext(ctx, []string{name})
	if err != nil {
		return err
	}
	if len(listed) != 1 {
		return errors.New("systemd does not accept the name")
	}
	brief, last := listed[0], k.unit
	same := brief.LoadState == last.LoadState && brief.ActiveState == last.ActiveState && brief.SubState == last.SubState && (brief.JobId != 0) == last.Queued
	if same && brief.ActiveState != "inactive" {
		// It may have restarted between two looks.
		property, err := conn.GetUnitPropertyContext(ctx, name, "StateChangeTimestampMonotonic")
		if err != nil {
			return err
		}
		same = property.Value.Value() == k.changed
	}
	if !same {
		if err := k.readAll(ctx, conn, name); err != nil {
			return err
		}
	}
	folders := [2]int64{changeTime(layout.UnitDir), changeTime(layout.UnitDir + "/multi-user.target.wants")}
	if folders == k.folders && time.Since(k.fileRead) < fileStateLife && k.unit.LoadState == last.LoadState {
		k.unit.FileState = last.FileState
		return nil
	}
	// The unit's own property for this stays stale until a reload.
	files, err := conn.ListUnitFilesByPatternsContext(ctx, nil, []string{name})
	if k.unit.FileState = ""; len(files) > 0 {
		k.unit.FileState = files[0].Type
	}
	k.folders, k.fileRead = folders, time.Now()
	return err
}

func changeTime(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

// properties is a D-Bus dictionary, whose values have no one type.
type properties map[string]any

func property[T any](p properties, name string) T {
	value, _ := p[name].(T)
	return value
}

func (p properties) time(name string) time.Time {
	if micros := property[uint64](p, name); micros != 0 {
		return time.UnixMicro(int64(micros))
	}
	return time.Time{}
}

// readAll takes everything from one reply, so that the parts agree.
func (k *knownUnit) readAll(ctx context.Context, conn *dbus.Conn, name string) error {
	all, err := conn.GetAllPropertiesContext(ctx, name)
	if err != nil {
		return err
	}
	p := properties(all)
	k.changed = property[uint64](p, "StateChangeTimestampMonotonic")
	k.unit = host.Unit{
		LoadState: property[string](p, "LoadState"), ActiveState: property[string](p, "ActiveState"),
		SubState: property[string](p, "SubState"), Result: property[string](p, "Result"),
		ExitStatus: property[int32](p, "ExecMainStatus"), Restarts: property[uint32](p, "NRestarts"),
		ActiveSince: p.time("ActiveEnterTimestamp"), ActiveUntil: p.time("ActiveExitTimestamp"),
	}
	started := "InactiveExitTimestamp"
	if strings.HasSuffix(name, ".service") {
		started = "ExecMainStartTimestamp"
	}
	k.unit.Started, k.unit.StartedAt = time.Duration(property[uint64](p, started+"Monotonic"))*time.Microsecond, p.time(started)
	if job := property[[]any](p, "Job"); len(job) > 0 {
		k.unit.Queued = job[0] != uint32(0)
	}
	return nil
}

// jobMode lets a job take the place of one that is stuck, such as a start of k3s with no quorum.
const jobMode = "replace"

func (s *systemd) Start(ctx context.Context, name string) error {
	return s.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_ = conn.ResetFailedUnitContext(ctx, name) // Lifts the start limit. It fails for a unit that is not loaded.
		_, err := conn.StartUnitContext(ctx, name, jobMode, nil)
		return err
	})
}

func (s *systemd) Stop(ctx context.Context, name string) error {
	return s.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_, err := conn.StopUnitContext(ctx, name, jobMode, nil)
		return err
	})
}

func (s *systemd) Restart(ctx context.Context, name string) error {
	return s.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_, err := conn.RestartUnitContext(ctx, name, jobMode, nil)
		return err
	})
}

// changeFiles makes a call after which what is known of unit files is out of date.
func (s *systemd) changeFiles(ctx context.Context, do func(context.Context, *dbus.Conn) error) error {
	err := s.call(ctx, do)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, known := range s.known {
		known.fileRead = time.Time{}
	}
	return err
}

func (s *systemd) Enable(ctx context.Context, name string) error {
	return s.changeFiles(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_, _, err := conn.EnableUnitFilesContext(ctx, []string{name}, false, true)
		return err
	})
}

func (s *systemd) Disable(ctx context.Context, name string) error {
	return s.changeFiles(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_, err := conn.DisableUnitFilesContext(ctx, []string{name}, false)
		return err
	})
}

func (s *systemd) Reload(ctx context.Context) error {
	return s.changeFiles(ctx, func(ctx context.Context, conn *dbus.Conn) error { return conn.ReloadContext(ctx) })
}

func (s *systemd) reboot(ctx context.Context) error {
	return s.call(ctx, func(ctx context.Context, conn *dbus.Conn) error {
		_, err := conn.StartUnitContext(ctx, "reboot.target", "replace-irreversibly", nil)
		return err
	})
}
