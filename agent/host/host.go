// Package host stands between the agent's logic and the machine that it runs
// on. Package linux is the real machine, and package memhost one in memory.
package host

import (
	"context"
	"io"
	"io/fs"
	"net/netip"
	"time"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Host is one machine. Every part is safe for concurrent use.
type Host struct {
	Files    Files
	Commands Commands
	Systemd  Systemd
	Journal  Journal
	SELinux  SELinux
	Network  Network
	OS       OS
}

// Files is the file system, /proc and /sys included. Paths are absolute, and a
// missing one gives fs.ErrNotExist.
type Files interface {
	// Stat does not follow a symbolic link at the end of the path.
	Stat(path string) (FileInfo, error)
	// Open follows symbolic links.
	Open(path string) (io.ReadSeekCloser, error)
	// List returns the names in a folder, sorted.
	List(dir string) ([]string, error)
	// Create makes a new file with exactly this mode, in place of any other.
	// Closing it puts it on the disk.
	Create(path string, mode fs.FileMode) (io.WriteCloser, error)
	// Set writes to an existing file of the kernel's, under /proc or /sys.
	Set(path, value string) error
	MkdirAll(dir string, mode fs.FileMode) error
	Chmod(path string, mode fs.FileMode) error
	// Chown does not follow a symbolic link at the end of the path.
	Chown(path string, owner Owner) error
	// Rename is atomic and durable, and works on folders too.
	Rename(from, to string) error
	// Link gives a file a second name.
	Link(existing, path string) error
	Symlink(target, path string) error
	// Remove deletes a file, a link or an empty folder.
	Remove(path string) error
	// RemoveAll deletes a whole tree, and accepts a missing one.
	RemoveAll(path string) error
}

// FileInfo describes a file.
type FileInfo struct {
	Mode fs.FileMode
	Size int64
	// Inode tells files apart. Changed moves with every change of content, mode or label.
	Inode   uint64
	Changed int64
	// Target is where a symbolic link points.
	Target string
	Owner  Owner
}

// Owner is a file's user and group.
type Owner struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// Commands runs programs.
type Commands interface {
	// Run waits for a command, and kills it and its children if ctx ends. It
	// returns the exit status, or 128 + N for signal N. The error is only for a
	// command that did not start: fs.ErrNotExist if there is no such program.
	Run(ctx context.Context, command Command) (status int, err error)
}

// Command is a program to run, with no shell. Nil streams are empty or discarded.
type Command struct {
	Argv []string
	// Env holds NAME=value pairs, added to a plain root environment.
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, runs it on a pseudo-terminal, whose output goes to Stdout.
	Terminal *Terminal
}

// Terminal is a pseudo-terminal's first size, and its later ones.
type Terminal struct {
	Size    Size
	Resizes <-chan Size
}

// Size is a terminal's size in characters.
type Size struct{ Columns, Rows uint16 }

// Systemd drives units, whose files are written through Files. Start, Stop and
// Restart only queue a job.
type Systemd interface {
	// Unit answers for an unknown unit too: it is inactive and not loaded.
	Unit(ctx context.Context, name string) (Unit, error)
	Start(ctx context.Context, name string) error
	Stop(ctx context.Context, name string) error
	Restart(ctx context.Context, name string) error
	// Enable and Disable decide what starts at boot.
	Enable(ctx context.Context, name string) error
	Disable(ctx context.Context, name string) error
	// Reload reads the unit files again.
	Reload(ctx context.Context) error
}

// Unit is a unit's state, in systemd's words.
type Unit struct {
	// LoadState is "loaded", "not-found" or "masked", among others.
	LoadState string
	// FileState is "enabled", "disabled" or "static", among others.
	FileState   string
	ActiveState string
	SubState    string
	Result      string
	ExitStatus  int32
	// Restarts counts automatic restarts.
	Restarts uint32
	// Started is when its main process last started, as time since boot; 0 if never.
	Started time.Duration
	// StartedAt is the same moment by the machine's clock.
	StartedAt time.Time
	// ActiveSince and ActiveUntil are when it last became active and ceased to be.
	ActiveSince, ActiveUntil time.Time
	// Queued is set while a job for it is waiting or running.
	Queued bool
}

// Journal reads systemd's journal.
type Journal interface {
	// Read calls each for every matching entry, oldest first, until it returns
	// an error, ctx ends or, unless following, the entries run out.
	Read(ctx context.Context, query JournalQuery, each func(*pb.JournalEntry) error) error
}

// JournalQuery selects entries, across boots.
type JournalQuery struct {
	// Units are full names; empty for all.
	Units []string
	// After is the cursor of the last entry to leave out.
	After string
	Since time.Time
	// Lines keeps only the last so many existing entries; 0 for all.
	Lines int
	// Kernel keeps only the kernel's and the audit system's entries.
	Kernel bool
	Follow bool
}

// SELinuxMode says whether SELinux is on.
type SELinuxMode int

// The modes of SELinux.
const (
	SELinuxOff SELinuxMode = iota
	SELinuxPermissive
	SELinuxEnforcing
)

// SELinux reads and sets labels. While it is off, only Mode is called.
type SELinux interface {
	Mode() SELinuxMode
	SetEnforcing(enforcing bool) error
	Label(path string) (string, error)
	SetLabel(path, label string) error
	// PolicyLabel is what the policy wants for a file or folder at this path,
	// whether or not it exists; empty if the policy does not care.
	PolicyLabel(ctx context.Context, path string, folder bool) (string, error)
}

// Network configures interfaces, routes and nftables.
type Network interface {
	Interfaces() ([]Interface, error)
	// Interface is cheap on a machine with many. It gives fs.ErrNotExist for an unknown name.
	Interface(name string) (Interface, error)
	// SetUp brings an interface up, and sets its MTU unless that is 0.
	SetUp(name string, mtu int) error
	// AddVLAN makes a tagged interface on a parent. It gives fs.ErrExist if the parent has that VLAN already.
	AddVLAN(name, parent string, id int) error
	// DeleteInterface removes a virtual interface, and accepts a missing one.
	DeleteInterface(name string) error
	AddAddress(name string, address netip.Prefix) error
	RemoveAddress(name string, address netip.Prefix) error
	// Routes lists the main table's IPv4 routes. Of two that tie, the kernel uses the first.
	Routes() ([]Route, error)
	// AddRoute replaces the route to the same place with the same metric, if there is one.
	AddRoute(route Route) error
	RemoveRoute(route Route) error
	// LoadRules runs an nftables script as one transaction.
	LoadRules(ctx context.Context, script string) error
	// CountRules counts the rules in a table of the inet family; 0 if there is no such table.
	CountRules(table string) (int, error)
}

// Interface is a network interface.
type Interface struct {
	Name string
	// MAC is in lower case.
	MAC       string
	Up        bool
	MTU       int
	Addresses []netip.Prefix
	// Virtual is set for loopback, bridges, tunnels and the like.
	Virtual bool
}

// Route is a route. One with no gateway is to a neighbour.
type Route struct {
	To        netip.Prefix
	Gateway   netip.Addr
	Interface string
	// Metric decides between routes to the same place: the lowest wins.
	Metric int
}

// OS is the rest of the machine.
type OS interface {
	// Now reads the machine's clock, which may be wrong and may jump. Waits use package time.
	Now() time.Time
	BootID() string
	Memory() (total, available uint64, err error)
	// Disk measures the file system that holds a path.
	Disk(path string) (total, free uint64, err error)
	// Kill ends a process at once, and accepts one that has ended.
	Kill(pid int) error
	// Reboot asks for an orderly reboot, and returns.
	Reboot(ctx context.Context) error
}
