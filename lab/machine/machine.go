// Package machine is the contract between the lab's parts: what the Hetzner
// stand-in asks of the machines behind its servers, and what the harness asks
// of a kind of machine.
package machine

import (
	"context"
	"net/netip"
)

// Machines is what the Hetzner stand-in drives. Calls for one server never
// overlap; calls for different servers, networks and load balancers may. An
// error fails the API action that caused the call.
type Machines interface {
	// Create makes the disk of a machine that is off. A rebuild is Delete
	// followed by Create with the same ID.
	Create(ctx context.Context, s Server) error
	// Update brings an existing machine, on or off, to s: interfaces, firewall,
	// volumes, floating IPs and size. Image and user data do not change.
	Update(ctx context.Context, s Server) error
	// Power returns once the request is delivered, not once the guest has
	// acted on it. Asking for the state that a machine is in does nothing.
	Power(ctx context.Context, id int64, op PowerOp) error
	// Running reports whether the machine has power. It turns false when the
	// guest shuts down, stays true across a reboot, and must not block.
	Running(id int64) bool
	// Delete cuts the power and removes the disk.
	Delete(ctx context.Context, id int64) error

	// SetNetwork creates or changes a private network, before any machine or
	// load balancer refers to it.
	SetNetwork(ctx context.Context, n Network) error
	// DeleteNetwork removes a network whose members have been detached.
	DeleteNetwork(ctx context.Context, id int64) error

	// SetLoadBalancer creates or changes a load balancer.
	SetLoadBalancer(ctx context.Context, lb LoadBalancer) error
	// DeleteLoadBalancer removes a load balancer.
	DeleteLoadBalancer(ctx context.Context, id int64) error
	// Healthy reports whether a load balancer's TCP check of a target passes.
	// It returns within a second.
	Healthy(ctx context.Context, loadBalancerID int64, target netip.AddrPort) bool

	// DeleteVolume discards the data of a detached volume.
	DeleteVolume(ctx context.Context, id int64) error
}

// PowerOp is one of the buttons on a machine.
type PowerOp string

// The power operations, named as in Hetzner's API.
const (
	PowerOn  PowerOp = "poweron"
	PowerOff PowerOp = "poweroff" // Cuts the power.
	Shutdown PowerOp = "shutdown" // Asks the guest to power off.
	Reboot   PowerOp = "reboot"   // Asks the guest to reboot.
	Reset    PowerOp = "reset"    // Cuts the power and restores it.
)

// Server is everything that a machine is made from.
type Server struct {
	ID       int64
	Name     string
	Arch     Arch
	Cores    int
	MemoryGB int
	DiskGB   int
	Location string
	Image    Image
	UserData string
	// External marks a machine that Hetzner's API does not know. Like a dedicated server, it has no
	// cloud-init, and its own host name, interface name and gateway.
	External bool

	// PublicIPv4 is the zero address on a server without one.
	PublicIPv4 netip.Addr
	// PublicIPv6 is a /64 from the documentation range, or the zero prefix.
	// Machines need not route it.
	PublicIPv6 netip.Prefix
	PublicMAC  string
	// FloatingIPs are routed to the public interface; the guest configures them.
	FloatingIPs []netip.Addr
	Private     []Interface
	Firewall    Firewall
	Volumes     []Volume
}

// Hostname is the name that the machine's system gives itself.
func (s Server) Hostname() string {
	if s.External {
		return "Debian-bookworm-latest-amd64-base"
	}
	return s.Name
}

// PublicInterface names the interface that has the public addresses.
func (s Server) PublicInterface() string {
	if s.External {
		return "eno1"
	}
	return "eth0"
}

// PublicGateway is the next hop of the default route.
func (s Server) PublicGateway() netip.Addr {
	if s.External && s.PublicIPv4.Is4() {
		own := s.PublicIPv4.As4()
		return netip.AddrFrom4([4]byte{own[0], own[1], 0, 1})
	}
	return netip.AddrFrom4([4]byte{172, 31, 1, 1})
}

// Arch is a processor architecture under its Go name.
type Arch string

// The architectures that Hetzner sells.
const (
	AMD64 Arch = "amd64"
	ARM64 Arch = "arm64"
)

// Image is what a machine's disk starts as.
type Image struct {
	ID int64
	// OS is microos, leapmicro, ubuntu-24.04, debian-12 or debian-13.
	OS string
	// Baked is true for a snapshot that holds the agent, the controller and
	// their units, and false for a stock image.
	Baked bool
}

// Interface is a machine's place on one private network.
type Interface struct {
	NetworkID int64
	IP        netip.Addr
	Aliases   []netip.Addr
	MAC       string
}

// Volume is an attached block device.
type Volume struct {
	ID     int64
	SizeGB int
	// Device is the guest's path, /dev/disk/by-id/scsi-0HC_Volume_<ID>.
	Device string
	// Format is the file system that Hetzner put on it, if any.
	Format string
}

// Network is a private network. Its gateway is the first address of Range.
type Network struct {
	ID     int64
	Range  netip.Prefix
	Routes []Route
	// VSwitch is the subnet that external machines reach it through, or the zero one.
	VSwitch netip.Prefix
}

// Gateway returns the address that guests route the network's traffic through.
func (n Network) Gateway() netip.Addr { return n.Range.Addr().Next() }

// Route sends traffic that reaches a network's gateway on to one member.
type Route struct {
	Destination netip.Prefix
	Gateway     netip.Addr
}

// LoadBalancer forwards TCP connections to its healthy targets.
type LoadBalancer struct {
	ID int64
	// PublicIPv4 is the zero address while the public interface is disabled.
	PublicIPv4 netip.Addr
	Private    []Interface
	Services   []Service
	// Targets are public or private addresses, with selectors resolved.
	Targets []netip.Addr
}

// Service is one port of a load balancer.
type Service struct {
	ListenPort      uint16
	DestinationPort uint16
	HealthPort      uint16
}
