package vnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/machine"
)

const (
	// connectTimeout is when Linux gives up on an unanswered connection.
	connectTimeout = 127 * time.Second
	// retransmit is how soon a dropped attempt is repeated.
	retransmit = 250 * time.Millisecond
	backlog    = 4096
)

// Dial opens a TCP connection to IP:port. The only name that resolves is that of the lab's services.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	if port, named := strings.CutPrefix(strings.ToLower(address), machine.ServicesName+":"); named {
		address = net.JoinHostPort(h.network.Services.spec.Load().PublicIPv4.String(), port)
	}
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		name, _, _ := net.SplitHostPort(address)
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: &net.DNSError{Err: "no such host", Name: name, IsNotFound: true}}
	}
	conn, err := h.connect(ctx, to)
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = os.NewSyscallError("connect", errno)
	}
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Addr: net.TCPAddrFromAddrPort(to), Err: err}
	}
	return conn, nil
}

func (h *Host) connect(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
	// net/http lets a dial outlive its request, and none may outlive the network.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(h.network.ctx, cancel)()
	path, err := h.Route(to)
	for started := time.Now(); errors.Is(err, ErrDropped); path, err = h.Route(to) {
		switch {
		case time.Since(started) > connectTimeout:
			return nil, syscall.ETIMEDOUT
		case broadcast.Sleep(ctx, retransmit):
		case errors.Is(ctx.Err(), context.DeadlineExceeded):
			return nil, os.ErrDeadlineExceeded
		default:
			return nil, ctx.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	source := netip.AddrPortFrom(path.Source, h.ephemeralPort())
	client, server := newPair(path, &h.network.healed)
	client.local, client.remote = source, to
	server.local, server.remote = netip.AddrPortFrom(path.Destination, path.Port), source
	if l := path.To.listenerOn(path.Port); l == nil || !l.offer(server) {
		return nil, syscall.ECONNREFUSED
	}
	return client, nil
}

func (h *Host) ephemeralPort() uint16 { return uint16(32768 + h.lastPort.Add(1)%28000) }

func (h *Host) listenerOn(port uint16) *listener {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.listeners[port]
}

// Listen opens a TCP port on all of the host's addresses.
func (h *Host) Listen(port uint16) (net.Listener, error) {
	l := &listener{host: h, address: netip.AddrPortFrom(h.spec.Load().PublicIPv4, port), waiting: make(chan *conn, backlog)}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.listeners[port] != nil {
		return nil, &net.OpError{Op: "listen", Net: "tcp", Addr: l.Addr(), Err: os.NewSyscallError("bind", syscall.EADDRINUSE)}
	}
	var err error
	if l.closeFront, err = h.network.openFront(l.address); err != nil {
		return nil, err
	}
	h.listeners[port] = l
	return l, nil
}

type listener struct {
	host       *Host
	address    netip.AddrPort
	closeFront func()

	mu      sync.Mutex
	waiting chan *conn
	closed  bool
}

func (l *listener) offer(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || len(l.waiting) == backlog {
		return false
	}
	l.waiting <- c
	return true
}

func (l *listener) Accept() (net.Conn, error) {
	if c, open := <-l.waiting; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.closed = true
	l.closeFront()
	l.host.mu.Lock()
	delete(l.host.listeners, l.address.Port())
	l.host.mu.Unlock()
	close(l.waiting)
	for c := range l.waiting {
		c.Close()
	}
	return nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.address) }
