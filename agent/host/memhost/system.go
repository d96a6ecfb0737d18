package memhost

import (
	"context"
	"strconv"
	"time"
)

type system struct{ *Machine }

func (m system) Now() time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.now()
}

func (m system) BootID() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.bootID
}

func (m system) Memory() (total, available uint64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return memoryBytes, m.freeRAM, nil
}

func (m system) Disk(string) (total, free uint64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.diskFull {
		return diskBytes, 0, nil
	}
	return diskBytes, diskBytes * 3 / 4, nil
}

// Kill removes the process's folder, which a test may have put in /proc.
func (m system) Kill(pid int) error {
	m.RemoveAll("/proc/" + strconv.Itoa(pid))
	return nil
}

func (m system) Reboot(context.Context) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.onReboot != nil {
		go m.onReboot()
		return nil
	}
	go func() {
		m.Shutdown()
		m.Boot()
	}()
	return nil
}
