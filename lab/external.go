package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/hkctl/hkctl/lab/machine"
)

// External machines take their addresses from the backend's own /24, which the API never hands out.
const (
	firstExternal = 100
	lastExternal  = 254
)

var machineName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]{0,61}[a-zA-Z0-9])?$`)

// powerFaults are the API's faults that also apply to a machine that it does not know.
var powerFaults = map[string]machine.PowerOp{"power-off": machine.PowerOff, "power-on": machine.PowerOn, "reset": machine.Reset}

// externals are the machines that Hetzner's API does not know.
type externals struct {
	// creating admits one creation at a time.
	creating sync.Mutex

	mu   sync.Mutex
	made []machine.Server
}

// Machines returns the machines that CreateMachine has made, oldest first.
func (l *Lab) Machines() []machine.Server {
	l.externals.mu.Lock()
	defer l.externals.mu.Unlock()
	return slices.Clone(l.externals.made)
}

// find looks for a machine that is not Hetzner's, and then for a server by name or ID.
func (l *Lab) find(name string) (machine.Server, bool) {
	for _, s := range l.Machines() {
		if s.Name == name {
			return s, true
		}
	}
	return l.API.Server(name)
}

// CreateMachine boots a stock Debian with a public address, which Hetzner's API does not know.
func (l *Lab) CreateMachine(ctx context.Context, name string) (machine.Server, error) {
	l.externals.creating.Lock()
	defer l.externals.creating.Unlock()
	number := firstExternal + len(l.Machines())
	switch _, taken := l.find(name); {
	case !machineName.MatchString(name):
		return machine.Server{}, fmt.Errorf("%q cannot name a machine; use up to 63 letters, digits, dots and dashes", name)
	case taken:
		return machine.Server{}, fmt.Errorf("the lab already has a machine or server named %q", name)
	case number > lastExternal:
		return machine.Server{}, fmt.Errorf("a lab holds %d such machines at most", lastExternal-firstExternal+1)
	}
	address := l.backend.PublicRange().Addr().As4()
	address[3] = byte(number)
	s := machine.Server{
		ID: int64(number), Name: name, External: true, Arch: machine.AMD64, Cores: 8, MemoryGB: 64, DiskGB: 80,
		Image: machine.Image{OS: "debian-12"}, PublicIPv4: netip.AddrFrom4(address), PublicMAC: fmt.Sprintf("a8:a1:59:00:00:%02x", number),
	}
	if err := l.waiting.Create(ctx, s); err != nil {
		return machine.Server{}, err
	}
	if err := l.backend.Power(ctx, s.ID, machine.PowerOn); err != nil {
		return machine.Server{}, errors.Join(err, l.backend.Delete(ctx, s.ID))
	}
	l.externals.mu.Lock()
	defer l.externals.mu.Unlock()
	l.externals.made = append(l.externals.made, s)
	return s, nil
}

// Shell types a command into a machine's root shell, and returns what it printed on both streams, and its exit status.
// Of all commands, a sim machine's shell knows only an invitation's.
func (l *Lab) Shell(ctx context.Context, name, command string) (output string, status int, err error) {
	var printed strings.Builder
	status, err = l.Exec(ctx, name, machine.Command{Args: []string{"sh"}, Stdin: strings.NewReader(command + "\n"), Stdout: &printed, Stderr: &printed})
	return printed.String(), status, err
}
