package slots

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Use says which of the slots' volumes and floating IPs a node has, or is about to get.
type Use struct {
	record  *hkctlv1.Record
	cluster *spec.Cluster
	// Volumes and Addresses have an entry for everything that is recorded.
	Volumes    map[int64]bool
	Addresses  map[string]bool
	PrimaryIPs map[int64]bool
}

// UseOf goes by the record alone.
func UseOf(r *hkctlv1.Record, cluster *spec.Cluster) Use {
	use := Use{record: r, cluster: cluster, Volumes: map[int64]bool{}, Addresses: map[string]bool{}, PrimaryIPs: primaryIPsInUse(r, cluster)}
	for _, slot := range r.GetSlots() {
		pool, _ := cluster.Pool(slot.GetPool())
		for _, volume := range slot.GetVolumes() {
			use.Volumes[volume.GetId()] = false
		}
		for _, volume := range VolumesIn(slot, pool, Home(slot, pool)) {
			use.Volumes[volume.GetId()] = !slot.GetGivenUp()
		}
		if ip := slot.GetFloatingIp(); ip != nil {
			use.Addresses[ip.GetAddress()] = !slot.GetGivenUp() && node.PoolUses(pool, ip)
		}
	}
	for _, n := range r.GetNodes() {
		if !node.HasMachine(n) {
			continue
		}
		for _, volume := range n.GetServer().GetVolumes() {
			use.Volumes[volume.GetId()] = true
		}
		for _, address := range n.GetServer().GetFloatingIps() {
			use.Addresses[address] = true
		}
	}
	return use
}

// Unused returns the holdings that were made for a node, and that no slot uses.
func (u Use) Unused(held hetznerdata.Holdings) (unused hetznerdata.Holdings) {
	for _, volume := range held.Volumes {
		used, recorded := u.Volumes[volume.ID]
		if !recorded {
			pool := u.poolOfMaker(volume.Resource)
			used = !volume.MadeForNode() || pool.HasVolume(volume.Labels[hetznerdata.LabelVolume])
		}
		if !used {
			unused.Volumes = append(unused.Volumes, volume)
		}
	}
	for _, ip := range held.FloatingIPs {
		used, recorded := u.Addresses[ip.Address]
		if !recorded {
			used = !ip.MadeForNode() || u.poolOfMaker(ip.Resource).FloatingIP
		}
		if !used {
			unused.FloatingIPs = append(unused.FloatingIPs, ip)
		}
	}
	for _, ip := range held.PrimaryIPs {
		if !u.PrimaryIPs[ip.ID] && ip.AssigneeID == 0 {
			unused.PrimaryIPs = append(unused.PrimaryIPs, ip)
		}
	}
	return unused
}

// poolOfMaker returns the pool of the node that a resource was made for, while that may yet record it.
func (u Use) poolOfMaker(r hetznerdata.Resource) (pool spec.Pool) {
	if n := u.record.GetNodes()[r.Labels[hetznerdata.LabelNode]]; node.HasMachine(n) {
		pool, _ = u.cluster.Pool(n.GetPool())
	}
	return pool
}

// Warnings names what Unused returned, with its price and the command that deletes it.
func Warnings(unused hetznerdata.Holdings, prices *hetznerdata.Prices) finding.List {
	var volumes, addresses []bill
	for _, v := range unused.Volumes {
		b := bill{Resource: v.Resource, what: fmt.Sprintf("the volume %s (%d) of %d GB", v.Name, v.ID, v.SizeGB), price: prices.Volume(v.SizeGB), command: "hcloud volume"}
		if v.ServerID != 0 {
			b.release = "detach"
		}
		volumes = append(volumes, b)
	}
	for _, ip := range unused.FloatingIPs {
		b := bill{Resource: ip.Resource, what: fmt.Sprintf("the floating IP %s (%s, %d)", ip.Address, ip.Name, ip.ID), price: prices.FloatingIPs[ip.Placed], command: "hcloud floating-ip"}
		if ip.ServerID != 0 {
			b.release = "unassign"
		}
		addresses = append(addresses, b)
	}
	for _, ip := range unused.PrimaryIPs {
		if price := prices.PrimaryIPs[ip.Placed]; price > 0 {
			addresses = append(addresses, bill{Resource: ip.Resource, what: fmt.Sprintf("the primary IP %s (%s, %d)", ip.Address, ip.Name, ip.ID), price: price, command: "hcloud primary-ip"})
		}
	}
	return append(warn(finding.VolumeUnused, "volumes", volumes, prices.Currency), warn(finding.AddressUnused, "addresses", addresses, prices.Currency)...)
}

// bill is one resource that costs money for nothing.
type bill struct {
	hetznerdata.Resource
	what  string
	price hetznerdata.Money
	// command is hcloud's for its kind, and release the verb that takes it off its server, if it is on one.
	command, release string
}

func (b bill) deletion() string {
	id := strconv.FormatInt(b.ID, 10)
	var commands []string
	if b.release != "" {
		commands = append(commands, b.command+" "+b.release+" "+id)
	}
	if b.Protected {
		commands = append(commands, b.command+" disable-protection "+id+" delete")
	}
	return strings.Join(append(commands, b.command+" delete "+id), " && ")
}

// maxListed keeps a status small when a large pool has shrunk.
const maxListed = 100

// warn makes one finding for all, since a status keeps one of each code that is about no node.
func warn(kind finding.Kind, plural string, bills []bill, currency string) finding.List {
	monthly := func(price hetznerdata.Money) string {
		return fmt.Sprintf("%.2f %s a month", float64(price.Cents())/100, currency)
	}
	switch len(bills) {
	case 0:
		return nil
	case 1:
		f := kind.Newf("no node uses %s, which costs %s", bills[0].what, monthly(bills[0].price))
		f.Fix = "If you no longer need it, delete it with `" + bills[0].deletion() + "`."
		return finding.List{f}
	}
	var total hetznerdata.Money
	var lines []string
	for i, b := range bills {
		if total += b.price; i < maxListed {
			lines = append(lines, fmt.Sprintf("%s, %s: %s", b.what, monthly(b.price), b.deletion()))
		}
	}
	if more := len(bills) - maxListed; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	f := kind.Newf("no node uses %d kept %s, which cost %s", len(bills), plural, monthly(total))
	f.Evidence, f.Fix = lines, "Delete those that you no longer need, each with the command beside it."
	return finding.List{f}
}
