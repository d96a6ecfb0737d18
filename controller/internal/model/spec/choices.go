package spec

// OS is an operating system.
type OS string

// The operating systems.
const (
	MicroOS    OS = "microos"
	LeapMicro  OS = "leapmicro"
	Ubuntu2404 OS = "ubuntu-24.04"
	Debian12   OS = "debian-12"
	Debian13   OS = "debian-13"
)

// Choices lists the valid values.
func (OS) Choices() []string { return texts([]OS{MicroOS, LeapMicro, Ubuntu2404, Debian12, Debian13}) }

// Stock reports whether Hetzner offers the system as an image of the same name, with no agent in it.
func (o OS) Stock() bool { return o == Ubuntu2404 || o == Debian12 || o == Debian13 }

// CNI is a pod network.
type CNI string

// The pod networks.
const (
	Flannel CNI = "flannel"
	Cilium  CNI = "cilium"
	Calico  CNI = "calico"
	NoCNI   CNI = "none"
)

// Choices lists the valid values.
func (CNI) Choices() []string { return texts([]CNI{Flannel, Cilium, Calico, NoCNI}) }

// Direction is the way that a firewall rule's traffic goes.
type Direction string

// The directions, spelled as in Hetzner's API.
const (
	In  Direction = "in"
	Out Direction = "out"
)

// Choices lists the valid values.
func (Direction) Choices() []string { return texts([]Direction{In, Out}) }

// Protocol is the protocol of a firewall rule.
type Protocol string

// The protocols, spelled as in Hetzner's API.
const (
	TCP  Protocol = "tcp"
	UDP  Protocol = "udp"
	ICMP Protocol = "icmp"
	ESP  Protocol = "esp"
	GRE  Protocol = "gre"
)

// Choices lists the valid values.
func (Protocol) Choices() []string { return texts([]Protocol{TCP, UDP, ICMP, ESP, GRE}) }

// HasPorts reports whether a rule for the protocol takes a port.
func (p Protocol) HasPorts() bool { return p == TCP || p == UDP }

// Filesystem is the format of a volume.
type Filesystem string

// The filesystems that Hetzner can make on a volume.
const (
	Ext4 Filesystem = "ext4"
	XFS  Filesystem = "xfs"
)

// Choices lists the valid values.
func (Filesystem) Choices() []string { return texts([]Filesystem{Ext4, XFS}) }

// Algorithm is how a load balancer picks a target.
type Algorithm string

// The algorithms, spelled as in Hetzner's API.
const (
	RoundRobin       Algorithm = "round_robin"
	LeastConnections Algorithm = "least_connections"
)

// Choices lists the valid values.
func (Algorithm) Choices() []string { return texts([]Algorithm{RoundRobin, LeastConnections}) }

// Weekday is a day's first three letters, in lower case.
type Weekday string

// Choices lists the valid values.
func (Weekday) Choices() []string { return []string{"mon", "tue", "wed", "thu", "fri", "sat", "sun"} }

func texts[T ~string](values []T) []string {
	all := make([]string, len(values))
	for i, v := range values {
		all[i] = string(v)
	}
	return all
}
