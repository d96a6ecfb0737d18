package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/machine"
)

// healFault ends the API's faults or, given a server, that machine's.
const healFault = "heal"

// Fault describes something that Inject can cause.
type Fault struct{ Name, Args, Summary string }

// Faults lists the faults of the API, and those of a kind of machine.
func Faults(ofMachines []machine.Fault) []Fault {
	var all []Fault
	for _, f := range hetzner.Faults() {
		all = append(all, Fault{f.Name, f.Args, f.Summary})
	}
	for _, f := range ofMachines {
		if f.Name != healFault {
			all = append(all, Fault{f.Name, strings.TrimSpace("SERVER " + f.Args), f.Summary})
		}
	}
	return append(all, Fault{healFault, "[SERVER]", "Ends the lasting faults of a machine or, with no server, of the API"})
}

// Faults lists the faults that this lab can inject.
func (l *Lab) Faults() []Fault { return Faults(l.backend.Faults()) }

// Inject causes a fault, and returns what it has to say. A machine's fault
// takes the server's name first; for a server that does not exist yet, it
// waits, and strikes before the first boot.
func (l *Lab) Inject(ctx context.Context, name string, args ...string) (string, error) {
	if name == healFault && len(args) == 0 {
		l.API.Heal()
		return "", nil
	}
	if op, isPower := powerFaults[name]; isPower && len(args) == 1 {
		if s, _ := l.find(args[0]); s.External {
			return "", l.backend.Power(ctx, s.ID, op)
		}
	}
	if said, err := l.API.Inject(name, args...); !errors.Is(err, hetzner.ErrUnknownFault) {
		for _, arg := range args {
			if s, isServer := l.API.Server(arg); isServer {
				l.Watch.Harm(s.ID)
			}
		}
		return said, err
	}
	faults := l.backend.Faults()
	i := slices.IndexFunc(faults, func(f machine.Fault) bool { return f.Name == name })
	if i < 0 {
		return "", fmt.Errorf("%s machines have no fault %q; see hk-lab fault --list", l.options.Machines, name)
	}
	fault := faults[i]
	if err := machine.CheckArguments(name, "SERVER "+fault.Args, args); err != nil {
		return "", err
	}
	inject := func(ctx context.Context, id int64) error {
		l.Watch.Harm(id)
		return fault.Inject(ctx, id, args[1:])
	}
	s, exists := l.find(args[0])
	if !exists {
		s.Name = args[0]
	}
	if l.waiting.postpone(s, inject) {
		return fmt.Sprintf("%s has no machine yet; %s will strike before its first boot", s.Name, name), nil
	}
	return "", inject(ctx, s.ID)
}

// waitingFaults holds the faults of servers that have no machine yet.
type waitingFaults struct {
	machine.Machines

	mu     sync.Mutex
	made   map[int64]bool
	byName map[string][]func(context.Context, int64) error
}

// postpone keeps a fault for later, unless the server has its machine.
func (w *waitingFaults) postpone(s machine.Server, inject func(context.Context, int64) error) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.made[s.ID] {
		return false
	}
	w.byName[s.Name] = append(w.byName[s.Name], inject)
	return true
}

func (w *waitingFaults) Create(ctx context.Context, s machine.Server) error {
	if err := w.Machines.Create(ctx, s); err != nil {
		return err
	}
	w.mu.Lock()
	due := w.byName[s.Name]
	delete(w.byName, s.Name)
	w.made[s.ID] = true
	w.mu.Unlock()
	for _, inject := range due {
		if err := inject(ctx, s.ID); err != nil {
			return errors.Join(fmt.Errorf("inject a fault before the first boot: %w", err), w.Delete(ctx, s.ID))
		}
	}
	return nil
}

func newWaitingFaults(m machine.Machines) *waitingFaults {
	return &waitingFaults{Machines: m, made: map[int64]bool{}, byName: map[string][]func(context.Context, int64) error{}}
}

// PrintFaults writes one line for each fault, starting with its name.
func PrintFaults(w io.Writer, faults []Fault) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, f := range faults {
		fmt.Fprintf(table, "%s %s\t%s\n", f.Name, f.Args, f.Summary)
	}
	return table.Flush()
}
