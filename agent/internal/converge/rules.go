package converge

import (
	"bytes"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// The agent's own tables. It touches no other.
const (
	firewallTable = "hkctl"
	natTable      = "hkctl_nat"
)

// plannedFirewall outlives a desired state, since a new item would load a thousand peers again.
type plannedFirewall struct {
	encoded []byte
	items   []*item
}

func (e *Engine) ruleItems(want *pb.Network) []*item {
	var items []*item
	if firewall := want.GetFirewall(); firewall != nil {
		// Comparing encodings is many times faster than proto.Equal, which reflects on every peer.
		encoded, err := proto.MarshalOptions{Deterministic: true}.Marshal(firewall)
		if err != nil || e.firewall.items == nil || !bytes.Equal(encoded, e.firewall.encoded) {
			rules, err := firewallRules(firewall)
			t := table{name: firewallTable, body: rules, invalid: err, private: firewall.GetOnPrivateInterface()}
			// The copy comes first, or a start of k3s in between would load the old rules over the new.
			e.firewall = plannedFirewall{encoded, []*item{e.savedFirewallItem(t), e.tableItem(t, "the host firewall")}}
		}
		items = append(items, e.firewall.items...)
	}
	if want.GetNat() {
		rules, err := natRules(want.GetPrivateRange())
		items = append(items, e.tableItem(table{name: natTable, body: rules, invalid: err}, "the NAT rule"))
	}
	return items
}

// cardName stands in a table's body for the interface that it guards, which is found later.
const cardName = "$card"

// table is one of the agent's nftables tables.
type table struct {
	name, body string
	invalid    error
	// private says that cardName is the private interface, and not the public one.
	private bool
}

// script replaces the table in one transaction.
func (t table) script(card string) string {
	return fmt.Sprintf("%stable inet %s {\n%s}\n", dropTable(t.name), t.name, strings.ReplaceAll(t.body, cardName, `"`+card+`"`))
}

// cardOf returns the interface that a table names, if any, or why the table cannot be loaded.
func (e *Engine) cardOf(t table) (string, error) {
	if t.invalid != nil || !strings.Contains(t.body, cardName) {
		return "", t.invalid
	}
	card := e.public
	if t.private {
		card = e.private
	}
	if card == "" {
		return "", errBlocked
	}
	return card, nil
}

// tableItem knows a table by its count of rules, which takes no subprocess to read.
func (e *Engine) tableItem(t table, subject string) *item {
	var loaded struct {
		rules int
		card  string
	}
	return &item{key: keyOf(kindRules, t.name), subject: subject, want: fingerprint(t.body), perBoot: true, inspect: func(context.Context) (*drift, error) {
		card, err := e.cardOf(t)
		if err != nil {
			return nil, err
		}
		rules, err := e.Host.Network.CountRules(t.name)
		if err != nil || rules > 0 && rules == loaded.rules && card == loaded.card {
			return nil, err
		}
		d := &drift{kind: "content", found: "had been edited", fix: func(ctx context.Context) (err error) {
			if err = e.Host.Network.LoadRules(ctx, t.script(card)); err == nil {
				loaded.card = card
				loaded.rules, err = e.Host.Network.CountRules(t.name)
			}
			return err
		}}
		if rules == 0 {
			d.kind, d.found = "missing", "was missing"
		} else if loaded.rules == 0 {
			e.disown(keyOf(kindRules, t.name)) // This agent has yet to see what it should hold.
		}
		return d, nil
	}}
}

// dropTable adds the table first, since deleting a missing one is an error.
func dropTable(table string) string {
	return fmt.Sprintf("add table inet %s\ndelete table inet %s\n", table, table)
}

func natRules(privateRange string) (string, error) {
	network, err := netip.ParsePrefix(privateRange)
	return fmt.Sprintf("\tchain postrouting {\n\t\ttype nat hook postrouting priority 100; policy accept;\n"+
		"\t\tip saddr %[1]s ip daddr != %[1]s masquerade\n\t}\n", network.Masked()), err
}

func firewallRules(firewall *pb.HostFirewall) (string, error) {
	var body strings.Builder
	body.WriteString("\tset peers {\n\t\ttype ipv4_addr\n")
	peers := make([]byte, 0, len(firewall.GetPeers())*len("255.255.255.255, "))
	sorted := slices.Clone(firewall.GetPeers())
	slices.Sort(sorted)
	for _, peer := range slices.Compact(sorted) {
		peers = netip.AddrFrom4([4]byte{byte(peer >> 24), byte(peer >> 16), byte(peer >> 8), byte(peer)}).AppendTo(append(peers, ", "...))
	}
	if len(peers) > 0 {
		fmt.Fprintf(&body, "\t\telements = { %s }\n", peers[len(", "):])
	}
	body.WriteString("\t}\n")
	elsewhere := "iifname != " + cardName
	if firewall.GetAlsoOnVlan() {
		elsewhere += ` iifname != "hkctl.*"`
	}
	admit := "\t\t" + elsewhere + " accept\n\t\tip saddr @peers accept\n"
	input, err := portRules(firewall, false)
	if err != nil {
		return "", err
	}
	body.WriteString("\tchain input {\n\t\ttype filter hook input priority -10; policy accept;\n" + admit + input + "\t}\n")
	early, err := portRules(firewall, true)
	if early != "" {
		// After connection tracking and before DNAT. Masquerading can give a pod's connection any port, so replies pass.
		body.WriteString("\tchain prerouting {\n\t\ttype filter hook prerouting priority -110; policy accept;\n" + admit +
			"\t\tct state established,related accept\n" + early + "\t}\n")
	}
	return body.String(), err
}

// portRules puts every exception before any drop, since ranges may overlap.
func portRules(firewall *pb.HostFirewall, beforeNAT bool) (string, error) {
	var accepts, drops strings.Builder
	for _, port := range firewall.GetPorts() {
		if port.GetBeforeNat() != beforeNAT {
			continue
		}
		match := fmt.Sprintf("tcp dport %d", port.GetFirst())
		if port.GetUdp() {
			match = fmt.Sprintf("udp dport %d", port.GetFirst())
		}
		if port.GetLast() > port.GetFirst() {
			match += fmt.Sprintf("-%d", port.GetLast())
		}
		for _, source := range port.GetSources() {
			network, err := netip.ParsePrefix(source)
			if err != nil {
				return "", fmt.Errorf("read a source of port %d: %w", port.GetFirst(), err)
			}
			family := "ip"
			if network.Addr().Is6() {
				family = "ip6"
			}
			fmt.Fprintf(&accepts, "\t\t%s saddr %s %s accept\n", family, network.Masked(), match)
		}
		fmt.Fprintf(&drops, "\t\t%s drop\n", match)
	}
	return accepts.String() + drops.String(), nil
}
