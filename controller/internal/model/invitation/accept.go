package invitation

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Guest is a machine that presents an invitation.
type Guest struct {
	// Source is where its connection comes from.
	Source  netip.Addr
	Facts   *hkctlv1.MachineFacts
	KeyHash []byte
}

// osWord is what os-release allows in ID and VERSION_ID.
var osWord = regexp.MustCompile(`^[a-z0-9._-]{0,32}$`)

// Accept uses an invitation up, and adds its node. If it fails, it has changed nothing.
func Accept(r *hkctlv1.Record, cluster *spec.Cluster, invitation *hkctlv1.Invitation, guest Guest, now time.Time) error {
	server, err := Seat(r, cluster, invitation, guest)
	if err != nil {
		return err
	}
	server.CreatedAt = timestamppb.New(now)
	facts := &hkctlv1.MachineFacts{Arch: server.GetArch(), LocalIpv4: server.GetPublicIpv4()}
	if osWord.MatchString(guest.Facts.GetOsId()) && osWord.MatchString(guest.Facts.GetOsVersion()) {
		facts.OsId, facts.OsVersion = guest.Facts.GetOsId(), guest.Facts.GetOsVersion()
	}
	if address, err := netip.ParseAddr(guest.Facts.GetIpv6()); err == nil && address.Is6() && address.Zone() == "" {
		facts.Ipv6, server.PublicIpv6 = address.String(), netip.PrefixFrom(address, 64).Masked().String()
	}
	node.Admit(r, invitation, &hkctlv1.ExternalMachine{Id: newID(), Facts: facts, InvitedBy: invitation.GetInvitedBy(), RobotNumber: invitation.GetRobot().GetNumber()}, server, guest.KeyHash, now)
	Withdraw(r, func(other *hkctlv1.Invitation) bool { return other.GetNode() == invitation.GetNode() })
	return nil
}

// newID is random, so that no ID is given twice even by a record that came from a backup.
func newID() int64 {
	var random [8]byte
	rand.Read(random[:])
	return -1 - int64(binary.BigEndian.Uint64(random[:])>>2)
}

// Seat returns the addresses and the architecture that a guest would have as a node, or says why it cannot be one.
func Seat(r *hkctlv1.Record, cluster *spec.Cluster, invitation *hkctlv1.Invitation, guest Guest) (*hkctlv1.Server, error) {
	if found := finding.In(Check(r, cluster, invitation)); len(found) > 0 {
		return nil, errors.New(found[0].GetMessage())
	}
	server := &hkctlv1.Server{Arch: guest.Facts.GetArch(), PublicIpv4: guest.Source.String()}
	switch local, _ := netip.ParseAddr(guest.Facts.GetLocalIpv4()); {
	case server.GetArch() != hkctlv1.Arch_ARCH_AMD64 && server.GetArch() != hkctlv1.Arch_ARCH_ARM64:
		return nil, errors.New("the machine does not say that it is amd64 or arm64")
	case !guest.Source.Is4():
		return nil, fmt.Errorf("the machine dials from %s, and a node needs a public IPv4 address", guest.Source)
	case invitation.GetRobot() != nil && invitation.GetRobot().GetIpv4() != guest.Source.String():
		return nil, fmt.Errorf("the invitation is for Robot's server %d at %s, and this machine has %s", invitation.GetRobot().GetNumber(), invitation.GetRobot().GetIpv4(), guest.Source)
	case local != guest.Source:
		return nil, fmt.Errorf("the machine's own address is %s and its connection comes from %s, so it is behind NAT or a proxy; other nodes could not reach it", local, guest.Source)
	}
	taken := map[string]bool{}
	for name, n := range r.GetNodes() {
		if node.HasMachine(n) && n.GetServer().GetPublicIpv4() == server.GetPublicIpv4() {
			return nil, fmt.Errorf("the node %s has this machine's address, %s; if it was installed anew, first run `hkctl node remove %[1]s`", name, guest.Source)
		}
		taken[n.GetServer().GetPrivateIp()] = true
	}
	subnet, onVSwitch := cluster.VSwitchSubnet()
	if !onVSwitch {
		return server, nil
	}
	// The first address is the subnet's own, the second its gateway's, and the last its broadcast.
	for address := subnet.Masked().Addr().Next().Next(); subnet.Contains(address.Next()); address = address.Next() {
		if !taken[address.String()] {
			server.PrivateIp = address.String()
			return server, nil
		}
	}
	return nil, fmt.Errorf("the vSwitch's subnet %s has no free address", subnet)
}
