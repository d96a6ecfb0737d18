package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"syscall"
)

// Forward makes a port on this host's loopback reachable from the lab's machines
// and from hkctl, and returns the host:port that they use for it. It needs real time.
func (l *Lab) Forward(port uint16) (string, error) {
	listener, err := l.backend.Listen()
	if err != nil {
		return "", fmt.Errorf("forward port %d: %w", port, err)
	}
	l.relayAll(listener, port)
	return listener.Addr().String(), nil
}

// ListenAsService opens a port that machines reach as services.lab.test:port. It works in virtual time too.
func (l *Lab) ListenAsService(port uint16) (net.Listener, error) {
	return l.backend.ListenAsService(port)
}

func (l *Lab) exposePorts(context.Context) error {
	for _, port := range slices.Compact(slices.Sorted(slices.Values(l.options.Expose))) {
		listener, err := l.ListenAsService(port)
		if err != nil {
			return fmt.Errorf("expose port %d: %w", port, err)
		}
		l.relayAll(listener, port)
	}
	return nil
}

func (l *Lab) relayAll(listener net.Listener, port uint16) {
	ctx, cancel := context.WithCancel(context.Background())
	l.onClose(func() error { cancel(); return listener.Close() })
	l.serving.Go(func() {
		for inner, err := listener.Accept(); err == nil; inner, err = listener.Accept() {
			l.serving.Go(func() { l.relay(ctx, inner, port) })
		}
	})
}

// relay lasts until either side hangs up, or the lab ends.
func (l *Lab) relay(ctx context.Context, inner net.Conn, port uint16) {
	defer inner.Close()
	outer, err := l.dialLoopback(ctx, port)
	if err != nil {
		return
	}
	defer outer.Close()
	defer context.AfterFunc(ctx, func() { inner.Close(); outer.Close() })()
	l.serving.Go(func() {
		_, _ = io.Copy(outer, inner)
		outer.Close()
	})
	_, _ = io.Copy(inner, outer)
}

// dialLoopback also finds a server that the user's command started. Beside systemd machines, that has a loopback of its own.
func (l *Lab) dialLoopback(ctx context.Context, port uint16) (net.Conn, error) {
	v4, v6 := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), port).String(), netip.AddrPortFrom(netip.IPv6Loopback(), port).String()
	if l.options.Machines == Systemd {
		if conn, err := l.Dial(ctx, "tcp", v4); err == nil {
			return conn, nil
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", v4)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return new(net.Dialer).DialContext(ctx, "tcp", v6)
	}
	return conn, err
}
