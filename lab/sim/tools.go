package sim

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/host/memhost"
	"github.com/hkctl/hkctl/lab/machine"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// inactiveStatus is systemctl's for a unit that is not active.
const inactiveStatus = 3

var errInactive = errors.New("not active")

// tool is a program of the operating system's. Words are its arguments that are not flags.
type tool func(ctx context.Context, c host.Command, words []string) error

func (t tool) program() memhost.Program {
	return func(ctx context.Context, c host.Command) int {
		switch err := t(ctx, c, slices.DeleteFunc(slices.Clone(c.Argv[1:]), func(arg string) bool { return strings.HasPrefix(arg, "-") })); {
		case errors.Is(err, errInactive):
			return inactiveStatus
		case err != nil:
			fmt.Fprintf(c.Stderr, "%s: %v\n", c.Argv[0], err)
			return 1
		}
		return 0
	}
}

// installTools adds the programs that user data and people use, beyond those that the agent does.
func (g *guest) installTools() {
	for name, t := range map[string]tool{
		"systemctl":  g.systemctl,
		"journalctl": g.journalctl,
		"ip":         g.ipRoute,
		"btrfs":      func(context.Context, host.Command, []string) error { return nil },
		"hostname": func(_ context.Context, c host.Command, _ []string) error {
			_, err := fmt.Fprintln(c.Stdout, g.hostname)
			return err
		},
		"rm": func(_ context.Context, _ host.Command, paths []string) error {
			for _, path := range paths {
				g.host.RemoveAll(path)
			}
			return nil
		},
	} {
		g.host.Program(name, t.program())
	}
}

func unitName(name string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return name + ".service"
}

func (g *guest) systemctl(ctx context.Context, c host.Command, words []string) error {
	switch strings.Join(words, " ") {
	case "":
		return errors.New("name a verb")
	case "daemon-reload":
		return g.host.Host().Systemd.Reload(ctx)
	case "reboot":
		g.press(machine.Reboot)
	case "poweroff":
		g.press(machine.Shutdown)
	}
	var errs []error
	for _, unit := range words[1:] {
		errs = append(errs, g.controlUnit(ctx, c, words[0], unitName(unit)))
	}
	return errors.Join(errs...)
}

func (g *guest) controlUnit(ctx context.Context, c host.Command, verb, unit string) error {
	h := g.host.Host()
	andNow := func(err error, act func(context.Context, string) error) error {
		if err == nil && slices.Contains(c.Argv, "--now") {
			return act(ctx, unit)
		}
		return err
	}
	switch verb {
	case "start":
		return h.Systemd.Start(ctx, unit)
	case "stop":
		return h.Systemd.Stop(ctx, unit)
	case "restart":
		return h.Systemd.Restart(ctx, unit)
	case "enable":
		return andNow(h.Systemd.Enable(ctx, unit), h.Systemd.Start)
	case "disable":
		return andNow(h.Systemd.Disable(ctx, unit), h.Systemd.Stop)
	case "mask":
		g.host.RemoveAll(layout.UnitDir + "/" + unit)
		return andNow(h.Files.Symlink("/dev/null", layout.UnitDir+"/"+unit), h.Systemd.Stop)
	case "is-active":
		state, err := h.Systemd.Unit(ctx, unit)
		if fmt.Fprintln(c.Stdout, state.ActiveState); err == nil && state.ActiveState != "active" {
			return errInactive
		}
		return err
	}
	return fmt.Errorf("a sim machine does not know the verb %q", verb)
}

func (g *guest) journalctl(ctx context.Context, c host.Command, _ []string) error {
	query := host.JournalQuery{Follow: slices.Contains(c.Argv, "-f")}
	for i, arg := range c.Argv[:len(c.Argv)-1] {
		if arg == "-u" {
			query.Units = append(query.Units, unitName(c.Argv[i+1]))
		}
	}
	return g.host.Host().Journal.Read(ctx, query, func(e *hkctlv1.JournalEntry) error {
		_, err := fmt.Fprintf(c.Stdout, "%s %s %s: %s\n", e.GetTime().AsTime().Format(time.StampMilli), g.name, e.GetIdentifier(), e.GetMessage())
		return err
	})
}

// ipRoute is "ip route add|replace default via GATEWAY".
func (g *guest) ipRoute(_ context.Context, _ host.Command, words []string) error {
	if len(words) < 5 || words[0] != "route" || words[2] != "default" || words[3] != "via" {
		return errors.New("a sim machine knows only: ip route replace default via GATEWAY")
	}
	gateway, err := netip.ParseAddr(words[4])
	if err != nil {
		return err
	}
	network := g.host.Host().Network
	routes, err := network.Routes()
	for _, route := range routes {
		if !route.Gateway.IsValid() && route.To.Contains(gateway) {
			return network.AddRoute(host.Route{To: everywhere(), Gateway: gateway, Interface: route.Interface})
		}
	}
	return errors.Join(err, errors.New("nexthop has invalid gateway"))
}
