package vnet

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
)

// window is how much a writer may send before it waits for the reader.
const window = 256 << 10

// pipe is one direction of a connection. What is sent over a broken link is
// held back until the link heals, as TCP's retransmission would deliver it.
type pipe struct {
	mu      sync.Mutex
	changed broadcast.Signal
	data    []byte
	// arrived is how much of data the reader may take.
	arrived int
	// ended is the writer's close, and abandoned the reader's.
	ended, endArrived, abandoned bool
	readDeadline, writeDeadline  time.Time
}

func (p *pipe) deliver() { p.arrived, p.endArrived = len(p.data), p.ended }

func (p *pipe) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
	p.changed.Notify()
}

// wait releases the pipe until it changes, healed fires or the deadline passes.
func (p *pipe) wait(deadline time.Time, healed <-chan struct{}) {
	changed := p.changed.Next()
	p.mu.Unlock()
	defer p.mu.Lock()
	var expired <-chan time.Time
	if !deadline.IsZero() {
		timer := time.NewTimer(time.Until(deadline))
		defer timer.Stop()
		expired = timer.C
	}
	select {
	case <-changed:
	case <-healed:
	case <-expired:
	}
}

func passed(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

type conn struct {
	in, out       *pipe
	path          Path
	healed        *broadcast.Signal
	local, remote netip.AddrPort
}

func newPair(path Path, healed *broadcast.Signal) (client, server *conn) {
	there, back := &pipe{}, &pipe{}
	return &conn{in: back, out: there, path: path, healed: healed}, &conn{in: there, out: back, path: path, healed: healed}
}

func (c *conn) Read(into []byte) (int, error) {
	p := c.in
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch {
		case p.abandoned:
			return 0, c.failure("read", net.ErrClosed)
		case passed(p.readDeadline):
			return 0, c.failure("read", os.ErrDeadlineExceeded)
		case p.arrived > 0:
			n := copy(into, p.data[:p.arrived])
			if p.data, p.arrived = p.data[n:], p.arrived-n; len(p.data) == 0 {
				p.data = nil // An idle connection holds no buffer.
			}
			p.changed.Notify()
			return n, nil
		case p.endArrived:
			return 0, io.EOF
		case len(p.data) == 0 && !p.ended:
			p.wait(p.readDeadline, nil)
		default:
			if healed := c.healed.Next(); c.path.Up() {
				p.deliver()
			} else {
				p.wait(p.readDeadline, healed)
			}
		}
	}
}

func (c *conn) Write(data []byte) (int, error) {
	p := c.out
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch {
		case p.ended:
			return 0, c.failure("write", net.ErrClosed)
		case passed(p.writeDeadline):
			return 0, c.failure("write", os.ErrDeadlineExceeded)
		case p.abandoned && c.path.Up():
			return 0, c.failure("write", os.NewSyscallError("write", syscall.EPIPE))
		case len(p.data) >= window:
			p.wait(p.writeDeadline, c.healed.Next())
		default:
			p.data = append(p.data, data...)
			if c.path.Up() {
				p.deliver()
			}
			p.changed.Notify()
			return len(data), nil
		}
	}
}

func (c *conn) Close() error {
	c.in.change(func() { c.in.abandoned, c.in.data, c.in.arrived = true, nil, 0 })
	c.out.change(func() {
		if c.out.ended = true; c.path.Up() {
			c.out.deliver()
		}
	})
	return nil
}

func (c *conn) failure(op string, err error) error {
	return &net.OpError{Op: op, Net: "tcp", Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c *conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

func (c *conn) SetDeadline(t time.Time) error {
	c.in.change(func() { c.in.readDeadline = t })
	return c.SetWriteDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.in.change(func() { c.in.readDeadline = t })
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.out.change(func() { c.out.writeDeadline = t })
	return nil
}
