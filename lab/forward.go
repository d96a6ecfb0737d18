package lab

import (
	"fmt"
	"io"
	"net"
)

// Forward makes a port on this host's loopback reachable from the lab's machines
// and from hkctl, and returns the host:port that they use for it. It needs real time.
func (l *Lab) Forward(port uint16) (string, error) {
	listener, err := l.backend.Listen()
	if err != nil {
		return "", fmt.Errorf("forward port %d: %w", port, err)
	}
	l.onClose(listener.Close)
	l.serving.Go(func() {
		for inner, err := listener.Accept(); err == nil; inner, err = listener.Accept() {
			go relay(inner, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(port)})
		}
	})
	return listener.Addr().String(), nil
}

// relay lasts until either side hangs up.
func relay(inner net.Conn, to *net.TCPAddr) {
	defer inner.Close()
	outer, err := net.DialTCP("tcp", nil, to)
	if err != nil {
		return
	}
	defer outer.Close()
	go func() {
		_, _ = io.Copy(outer, inner)
		outer.Close()
	}()
	_, _ = io.Copy(inner, outer)
}
