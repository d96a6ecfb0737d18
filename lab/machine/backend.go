package machine

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os/exec"
)

// ServicesName is the one name that machines can resolve. It leads to the lab's services.
const ServicesName = "services.lab.test"

// Backend is a kind of machine, together with the network that joins its
// machines to the lab's services and to the user's command.
type Backend interface {
	Machines

	// PublicRange is a /16. The API hands out its addresses from x.y.1.1 on,
	// never one that ends in 0 or 255; x.y.0.0/24 is the backend's own, for
	// its gateway, the lab's services and the user's command.
	PublicRange() netip.Prefix
	// Listen opens a TCP port for one of the lab's HTTP services. Machines and
	// the user's command both reach it at the listener's Addr.
	Listen() (net.Listener, error)
	// ListenAsService opens a port that machines reach as ServicesName:port.
	ListenAsService(port uint16) (net.Listener, error)
	// Dial connects from where the user's command runs.
	Dial(ctx context.Context, network, address string) (net.Conn, error)
	// Start starts cmd where it reaches the services and the machines' public
	// addresses. The caller waits for it and signals it.
	Start(cmd *exec.Cmd) error
	// Environment is what the user's command needs beyond the harness's own.
	Environment() Environment
	// K3s returns the program to serve as k3s for a release such as
	// v1.34.3+k3s1. The harness asks once for each pair.
	K3s(version string, arch Arch) (Asset, error)

	// Exec runs a command on a machine, bypassing the agent, and returns its
	// exit status.
	Exec(ctx context.Context, id int64, c Command) (int, error)
	// Faults lists what can be done to a machine.
	Faults() []Fault

	// Close removes every machine and all else that the backend made.
	Close() error
}

// Environment is added to that of the user's command.
type Environment struct {
	// Variables are in KEY=value form.
	Variables []string
	// Path lists folders to put on PATH.
	Path []string
}

// Asset is a file to serve: the one at Path, or else Data.
type Asset struct {
	Path string
	Data []byte
}

// Command is a program to run on a machine. Stdin may be nil, and may never
// reach its end: Exec returns when the program does.
type Command struct {
	Args           []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// Fault is something that can go wrong on a machine, injected with
// `hk-lab fault NAME SERVER [ARG...]`.
type Fault struct {
	Name string
	// Args describes the arguments after SERVER, such as "[UNIT]".
	Args    string
	Summary string
	// Inject causes the fault. For a server that does not exist yet, the
	// harness calls it between Create and the first PowerOn.
	Inject func(ctx context.Context, id int64, args []string) error
}
