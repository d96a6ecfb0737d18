package systemd

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/hkctl/hkctl/lab/assets"
)

// netns is a network namespace held only by an open file, so it cannot outlive this process.
type netns struct{ file *os.File }

// onOwnThread runs f on a thread that nothing else will use while f runs, and puts the
// thread's network namespace back afterwards.
func onOwnThread(f func() error) error {
	result := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		home, err := os.Open("/proc/thread-self/ns/net")
		if err != nil {
			runtime.UnlockOSThread()
			result <- err
			return
		}
		defer home.Close()
		err = f()
		// A thread that cannot go home stays locked, and so ends with this goroutine.
		if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

// newNetns makes a namespace with no interfaces but loopback, and so with no route out.
func newNetns() (*netns, error) {
	ns := &netns{}
	err := onOwnThread(func() (err error) {
		if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
			return err
		}
		ns.file, err = os.Open("/proc/thread-self/ns/net")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("make a network namespace: %w", err)
	}
	return ns, nil
}

func netnsOf(pid int) (*netns, error) {
	file, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	return &netns{file}, err
}

// do runs f inside the namespace. Sockets and processes that f itself makes stay there.
func (ns *netns) do(f func() error) error {
	return onOwnThread(func() error {
		if err := unix.Setns(int(ns.file.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter a network namespace: %w", err)
		}
		return f()
	})
}

// path names the namespace to other programs.
func (ns *netns) path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), ns.file.Fd()) }

func (ns *netns) close() { _ = ns.file.Close() }

// evict kills every other process in the namespace. Only the lab's command and its offspring can be there.
func (ns *netns) evict() {
	own, err := ns.file.Stat()
	if err != nil {
		return
	}
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || pid == os.Getpid() {
			continue
		}
		if theirs, err := os.Stat("/proc/" + entry.Name() + "/ns/net"); err == nil && os.SameFile(own, theirs) {
			_ = unix.Kill(pid, unix.SIGKILL)
		}
	}
}

func (ns *netns) listen(address string) (l net.Listener, err error) {
	err = ns.do(func() (err error) {
		l, err = net.Listen("tcp", address)
		return err
	})
	return l, err
}

// dial takes only IP addresses: a name would be resolved and dialled on other threads, outside.
func (ns *netns) dial(ctx context.Context, from net.Addr, network, address string) (conn net.Conn, err error) {
	if host, _, _ := net.SplitHostPort(address); net.ParseIP(host) == nil {
		return nil, fmt.Errorf("dial %s: the lab's network takes only IP addresses", address)
	}
	err = ns.do(func() (err error) {
		conn, err = (&net.Dialer{LocalAddr: from}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// ip runs ip(8) commands in the namespace.
func (ns *netns) ip(commands ...string) error {
	return ns.feed(strings.Join(commands, "\n")+"\n", "ip", "-batch", "-")
}

// nft applies an nftables script in the namespace, atomically.
func (ns *netns) nft(script string) error { return ns.feed(script, "nft", "-f", "-") }

func (ns *netns) feed(input, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Stdin = strings.NewReader(input)
	if err := ns.do(func() error { return assets.Run(cmd) }); err != nil {
		return fmt.Errorf("%w\nfor:\n%s", err, input)
	}
	return nil
}

// sysctl sets settings under /proc/sys/net, each as "path=value". The kernel may lack some.
func (ns *netns) sysctl(settings ...string) error {
	return ns.do(func() error {
		for _, s := range settings {
			path, value, _ := strings.Cut(s, "=")
			if err := writeControl("/proc/sys/net/"+path, value); err != nil && !os.IsNotExist(err) {
				return err
			}
		}
		return nil
	})
}

// writeControl writes to a file of the kernel's, and never creates one.
func writeControl(path, value string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}
