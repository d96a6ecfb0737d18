package systemd

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/proto/layout"
)

// networkTrouble is the set of network faults on a machine. They last across reboots.
type networkTrouble struct {
	noInterface, noLease             bool
	partition, privatePartition      bool
	noController, noDNS, noDownloads bool
}

func (t networkTrouble) drops(cut bool) drops {
	switch {
	case cut:
		return drops{sent: []string{"drop"}, received: []string{"drop"}}
	case t.noController:
		return drops{sent: []string{fmt.Sprintf("tcp dport %d drop", layout.ControllerPort)}}
	}
	return drops{}
}

func (t networkTrouble) privateDrops() drops {
	return t.outbound(t.drops(t.partition || t.privatePartition))
}
func (t networkTrouble) publicDrops() drops { return t.outbound(t.drops(t.partition)) }

// outbound applies to both links, since a private-only machine goes out through a NAT server.
func (t networkTrouble) outbound(d drops) drops {
	if t.noDNS {
		d.sent = append(d.sent, "udp dport 53 drop")
	}
	if t.noDownloads {
		d.sent = append(d.sent, "ip daddr "+servicesAddress+" ip protocol 6 drop")
	}
	return d
}

const (
	ballast = "/var/lib/hk-lab-ballast"
	// pickUnit makes $1 the machine's k3s unit, unless a unit was given.
	pickUnit = `[ -n "$1" ] || { [ -e ` + layout.UnitDir + `/` + layout.K3sAgentUnit + ` ] && set -- ` + layout.K3sAgentUnit + `; } || set -- ` + layout.K3sServerUnit + `; `
	// pickUnitFile makes $1 that unit's file.
	pickUnitFile = pickUnit + `set -- "` + layout.UnitDir + `/${1%.service}.service"; `
	mustExist    = `[ -e "$1" ] || { echo "$1 does not exist"; exit 1; }; `
)

// Faults implements [machine.Backend].
func (b *Backend) Faults() []machine.Fault {
	binary := func(name, summary, script string) machine.Fault {
		return b.scriptFault(name, "[PATH]", summary, layout.K3sBinary, mustExist+script)
	}
	config := func(name, summary, script string) machine.Fault {
		return b.scriptFault(name, "[PATH]", summary, layout.K3sConfig, mustExist+script)
	}
	unit := func(name, summary, script string) machine.Fault {
		return b.scriptFault(name, "[UNIT]", summary, "", script)
	}
	plain := func(name, summary, script string) machine.Fault { return b.scriptFault(name, "", summary, "", script) }
	return []machine.Fault{
		binary("wrong-mode", "takes the execute bits off the k3s binary", `chmod 644 -- "$1"`),
		binary("missing-binary", "deletes the k3s binary", `rm -- "$1"`),
		binary("corrupt-binary", "cuts the k3s binary short",
			`head -c 4096 -- "$1" >"$1.cut"; chmod 755 -- "$1.cut"; mv -- "$1.cut" "$1"`),
		config("edit-config", "adds a line to k3s's config", `echo 'debug: true' >>"$1"`),
		config("delete-config", "deletes k3s's config", `rm -- "$1"`),
		unit("edit-unit", "makes k3s's unit run another program",
			pickUnitFile+mustExist+`sed -i 's|^ExecStart=|&/bin/false |' "$1"; systemctl daemon-reload`),
		unit("delete-unit", "deletes k3s's unit file", pickUnitFile+mustExist+`rm "$1"; systemctl daemon-reload`),
		unit("stop-unit", "stops k3s", pickUnit+`systemctl stop -- "$1"`),
		unit("disable-unit", "disables k3s", pickUnit+`systemctl disable -- "$1"`),
		unit("kill-unit", "kills k3s's main process", pickUnit+`systemctl kill --kill-whom=main --signal=KILL -- "$1"`),
		plain("stop-agent", "stops the agent", `systemctl stop `+layout.AgentUnit),
		plain("stop-controller", "stops the controller and keeps it from starting, until heal", `
			mkdir -p `+controllerHold+`
			printf '[Unit]\nConditionPathExists=!/\n' >`+controllerHold+`/hk-lab.conf
			systemctl daemon-reload; systemctl stop `+layout.ControllerUnit),
		plain("kill-controller", "kills the controller, which systemd starts again",
			`systemctl kill --kill-whom=main --signal=KILL `+layout.ControllerUnit),
		plain("os-update", "gives the next transactional-update something to install", `touch /var/lib/hk-lab-os-update`),
		plain("reboot-needed", "makes the OS ask for a reboot", `echo reboot >/run/reboot-needed`),
		// Blocks that are allocated and never written cost the host nothing.
		plain("full-disk", "fills the disk, until heal", `
			sync -f /; fallocate -l $(($(stat -f -c '%a * %S' /) - 4194304)) `+ballast+`
			cat /dev/zero >>`+ballast+` 2>/dev/null || true`),
		b.scriptFault("journal-flood", "[LINES]", "writes 100000 lines to the journal, as fast as it can", "100000", `
			[ "$1" -gt 0 ]
			systemd-run --quiet --collect --unit=flood --property=LogRateLimitIntervalSec=0 seq -f 'flood line %.0f' "$1"`),

		b.networkFault("no-interface", "takes the private interface away, until heal", func(t *networkTrouble) { t.noInterface = true }),
		b.networkFault("no-lease", "leaves a private interface that appears from now on down and without an address, until heal",
			func(t *networkTrouble) { t.noLease = true }),
		b.fault("late-interface", "[DURATION]", "takes the private interface away for 10s", delayInterface),
		b.networkFault("partition", "drops all the machine's packets, until heal", func(t *networkTrouble) { t.partition = true }),
		b.networkFault("private-partition", "drops its packets on private networks, until heal", func(t *networkTrouble) { t.privatePartition = true }),
		b.networkFault("never-dials", "drops its packets to any other machine's controller, until heal", func(t *networkTrouble) { t.noController = true }),
		b.networkFault("dns", "drops its DNS queries, until heal", func(t *networkTrouble) { t.noDNS = true }),
		b.networkFault("unreachable-download", "drops its packets to the lab's releases, charts and API, until heal",
			func(t *networkTrouble) { t.noDownloads = true }),
		b.fault("heal", "", "ends every fault that lasts until heal", heal),
	}
}

const controllerHold = "/run/systemd/system/" + layout.ControllerUnit + ".d"

// fault makes a fault that takes one optional argument, or none if args is empty.
func (b *Backend) fault(name, args, summary string, inject func(ctx context.Context, g *guest, arg string) error) machine.Fault {
	return machine.Fault{Name: name, Args: args, Summary: summary, Inject: func(ctx context.Context, id int64, given []string) error {
		if len(given) > len(strings.Fields(args)) {
			return fmt.Errorf("too many arguments; use: %s", strings.TrimSpace(name+" SERVER "+args))
		}
		g, err := b.guest(id)
		if err != nil {
			return err
		}
		return inject(ctx, g, strings.Join(given, ""))
	}}
}

func (b *Backend) scriptFault(name, args, summary, fallback, script string) machine.Fault {
	return b.fault(name, args, summary, func(ctx context.Context, g *guest, arg string) error {
		return g.shell(ctx, script, cmp.Or(arg, fallback))
	})
}

func (b *Backend) networkFault(name, summary string, set func(*networkTrouble)) machine.Fault {
	return b.fault(name, "", summary, func(_ context.Context, g *guest, _ string) error {
		return g.change(func() { set(&g.trouble) })
	})
}

func delayInterface(_ context.Context, g *guest, arg string) error {
	delay, err := time.ParseDuration(cmp.Or(arg, "10s"))
	if err != nil || delay < 0 {
		return fmt.Errorf("%q is not a duration, such as 10s", arg)
	}
	if err := g.change(func() { g.trouble.noInterface = true }); err != nil {
		return err
	}
	time.AfterFunc(delay, func() {
		if err := g.change(func() { g.trouble.noInterface = false }); err != nil {
			fmt.Fprintln(g.lab.cache.Progress, "lab:", err)
		}
	})
	return nil
}

func heal(ctx context.Context, g *guest, _ string) error {
	if err := g.change(func() { g.trouble = networkTrouble{} }); err != nil || !g.powered.Load() {
		return err
	}
	return g.shell(ctx, `
		rm -f `+ballast+`
		[ -e `+controllerHold+`/hk-lab.conf ] || exit 0
		rm `+controllerHold+`/hk-lab.conf
		systemctl daemon-reload; systemctl start --no-block `+layout.ControllerUnit)
}
