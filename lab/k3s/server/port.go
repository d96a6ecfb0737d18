//go:build linux

package server

import (
	"context"
	"errors"
	"net"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// sharedListener has a port on every address but apiHost.
type sharedListener struct{ net.Listener }

func listenShared(ctx context.Context, port string) (net.Listener, error) {
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		var optionErr error
		err := socket.Control(func(fd uintptr) { optionErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		return errors.Join(err, optionErr)
	}}
	listener, err := config.Listen(ctx, "tcp", ":"+port)
	return sharedListener{listener}, err
}

// Accept drops what was meant for an API server that is not listening yet.
// The supervisor would otherwise proxy to itself.
func (l sharedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil || !strings.HasPrefix(conn.LocalAddr().String(), apiHost+":") {
			return conn, err
		}
		conn.Close()
	}
}
