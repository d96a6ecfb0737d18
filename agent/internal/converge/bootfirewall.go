package converge

import (
	"context"

	"github.com/hkctl/hkctl/proto/layout"
)

// systemd starts k3s at boot without asking the agent, and a reboot empties nftables. So the unit
// loads a saved copy of the host firewall first, and does not start if that fails.
const (
	firewallDropIn     = ".d/50-hkctl-firewall.conf"
	firewallDropInText = "[Service]\nExecStartPre=nft --file " + layout.FirewallRules + "\n"
)

func (e *Engine) savedFirewallItem(t table) *item {
	const name = layout.FirewallRules
	var saved struct {
		card   string
		script []byte
	}
	return &item{key: keyOf(kindFile, name), subject: name, path: name, want: fingerprint(t.body), inspect: func(ctx context.Context) (*drift, error) {
		card, err := e.cardOf(t)
		if err != nil {
			return nil, errBlocked // The table's own item reports it.
		}
		if saved.script == nil || card != saved.card {
			saved.card, saved.script = card, []byte(t.script(card))
		}
		return e.inspectFile(ctx, name, saved.script, 0o600)
	}}
}
