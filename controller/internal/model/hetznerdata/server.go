// Package hetznerdata holds what Hetzner has and offers, as plain values: servers,
// server types, prices, and the labels that say whose a resource is.
package hetznerdata

import (
	"net/netip"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Status is a server's state at Hetzner.
type Status string

// The states that hkctl acts on. Hetzner has more, all of them passing.
const (
	StatusInitializing Status = "initializing"
	StatusStarting     Status = "starting"
	StatusRunning      Status = "running"
	StatusStopping     Status = "stopping"
	StatusMigrating    Status = "migrating"
	StatusOff          Status = "off"
	StatusDeleting     Status = "deleting"
)

// CreationLimit is how long a server may be initializing. Copying a snapshot
// from another location has been reported to take over 15 minutes.
const CreationLimit = 30 * time.Minute

// Server is a server as the API last showed it.
type Server struct {
	// Server is the part that the record keeps. A new server may lack its
	// private address for some seconds. Volumes and floating addresses are
	// not set, since a listing gives only their IDs.
	*hkctlv1.Server

	Name   string
	Status Status
	Labels map[string]string
	// Busy is set while an action runs on it.
	Busy      bool
	Backups   bool
	Protected bool
	// IPv4ID and IPv6ID are those of its primary IPs, or 0.
	IPv4ID, IPv6ID int64
	// DiskGB is that of its first type, since a resize leaves the disk as it is.
	DiskGB           int
	NetworkID        int64
	PlacementGroupID int64
	FirewallIDs      []int64
	VolumeIDs        []int64
	FloatingIPIDs    []int64
	// FloatingIP is set once its slot's has been looked up or made.
	FloatingIP *hkctlv1.SlotAddress
	// ReverseDNS gives the name of each public address, "" if it has none. For IPv6 that is the /64's first.
	ReverseDNS map[string]string
	// Attachments are all its private networks. NetworkID and the private address are those of one of them.
	Attachments []Attachment
}

// Attachment is a server's place in a private network.
type Attachment struct {
	NetworkID int64
	Address   netip.Addr
	MAC       string
}

// UseNetwork takes the private address from the attachment within the range, or clears it.
// There is at most one, since Hetzner refuses a server two networks that overlap.
func (s *Server) UseNetwork(within netip.Prefix) {
	s.NetworkID, s.PrivateIp, s.PrivateMac = 0, "", ""
	for _, a := range s.Attachments {
		if within.Contains(a.Address) {
			s.NetworkID, s.PrivateIp, s.PrivateMac = a.NetworkID, a.Address.String(), a.MAC
			return
		}
	}
}

// NodeGroup returns the autoscaler's group that made the server, if one did.
func (s *Server) NodeGroup() string { return s.Labels[LabelNodeGroup] }

// HasPublicAddress reports whether the server has a public interface.
func (s *Server) HasPublicAddress() bool { return s.GetPublicIpv4() != "" || s.GetPublicIpv6() != "" }

// AddressIn returns the server's address in a network, or "".
func (s *Server) AddressIn(networkID int64) string {
	for _, a := range s.Attachments {
		if a.NetworkID == networkID {
			return a.Address.String()
		}
	}
	return ""
}
