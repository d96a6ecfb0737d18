package systemd

import (
	"fmt"
	"strings"

	"github.com/hkctl/hkctl/lab/machine"
)

// drops are nftables statements that come before the firewall's, for packets that a machine
// sends and for those that it would receive.
type drops struct{ sent, received []string }

// filterScript returns the nftables script that replaces the filter on a router's link to a
// machine. The filter is outside the machine, where the machine can neither see nor change it.
func filterScript(link string, f machine.Firewall, d drops) string {
	const replies = "ct state established,related accept"
	sent, received := d.sent, d.received
	if len(f.Out) > 0 {
		sent = append(append(append(sent, replies), accepts(f.Out, "daddr")...), "drop")
	}
	if f.Applied {
		received = append(append(append(received, replies), accepts(f.In, "saddr")...), "drop")
	}
	script := fmt.Sprintf("table ip %[1]s\ndelete table ip %[1]s\n", link)
	if len(sent)+len(received) == 0 {
		return script
	}
	return script + fmt.Sprintf(`table ip %[1]s {
	chain sent {
		type filter hook prerouting priority 0
		iifname != %[1]q accept
		%[2]s
	}
	chain received {
		type filter hook postrouting priority 0
		oifname != %[1]q accept
		%[3]s
	}
}
`, link, strings.Join(sent, "\n\t\t"), strings.Join(received, "\n\t\t"))
}

// accepts turns rules into statements. peer is the packet's field that holds the other party.
func accepts(rules []machine.Rule, peer string) []string {
	// Numbers, since a small host may have no /etc/protocols.
	numbers := map[string]int{"icmp": 1, "gre": 47, "esp": 50}
	var statements []string
	for _, r := range rules {
		what := fmt.Sprintf("%s dport %d-%d", r.Protocol, r.FirstPort, r.LastPort)
		if number, portless := numbers[r.Protocol]; portless {
			what = fmt.Sprint("ip protocol ", number)
		} else if r.FirstPort == r.LastPort {
			what = fmt.Sprintf("%s dport %d", r.Protocol, r.FirstPort)
		}
		for _, p := range r.Peers {
			if p.Addr().Is4() {
				statements = append(statements, fmt.Sprintf("ip %s %s %s accept", peer, p.Masked(), what))
			}
		}
	}
	return statements
}
