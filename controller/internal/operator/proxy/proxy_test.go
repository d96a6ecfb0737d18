package proxy

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const server = "203.0.113.7:7443"

type environment map[string]string

func (e environment) get(name string) string { return e[name] }

// dialWith dials the server, with far at the other end of whatever connection that leads to.
func dialWith(t *testing.T, e environment, far func(net.Conn)) (conn net.Conn, dialled string, err error) {
	t.Helper()
	dial, err := FromEnvironment(e.get, func(_ context.Context, _, address string) (net.Conn, error) {
		dialled = address
		here, there := net.Pipe()
		t.Cleanup(func() { here.Close() })
		go func() { defer there.Close(); far(there) }()
		return here, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	conn, err = dial(ctx, "tcp", server)
	return conn, dialled, err
}

// answer is a proxy that wants a CONNECT to the server with this authorisation, replies, and then echoes.
func answer(authorization, status string) func(net.Conn) {
	return func(conn net.Conn) {
		request, err := http.ReadRequest(bufio.NewReader(conn))
		if err != nil || request.Method != http.MethodConnect || request.RequestURI != server || request.Header.Get("Proxy-Authorization") != authorization {
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 "+status+"\r\n\r\n")
		_, _ = io.Copy(conn, conn)
	}
}

func expectEcho(t *testing.T, conn net.Conn, err error) {
	t.Helper()
	got := make([]byte, 5)
	if err == nil {
		_, err = io.WriteString(conn, "hello")
	}
	if err == nil {
		_, err = io.ReadFull(conn, got)
	}
	if err != nil || string(got) != "hello" {
		t.Errorf("the tunnel gave %q, %v", got, err)
	}
}

func TestTheEnvironmentChoosesTheWay(t *testing.T) {
	for _, c := range []struct {
		environment
		want string
	}{
		{nil, server},
		{environment{"HTTP_PROXY": "a.test"}, server},
		{environment{"HTTPS_PROXY": "http://a.test:3128/"}, "a.test:3128"},
		{environment{"https_proxy": "a.test"}, "a.test:80"},
		{environment{"HTTPS_PROXY": "https://a.test"}, "a.test:443"},
		{environment{"HTTPS_PROXY": "a.test", "no_proxy": "b.test, 203.0.113.0/24"}, server},
		{environment{"HTTPS_PROXY": "a.test", "NO_PROXY": "203.0.114.0/24"}, "a.test:80"},
		{environment{"HTTPS_PROXY": "a.test", Variable: "none"}, server},
		{environment{"HTTPS_PROXY": "a.test", "NO_PROXY": "*", Variable: " [::1]:8\n"}, "[::1]:8"},
	} {
		if _, got, _ := dialWith(t, c.environment, func(net.Conn) {}); got != c.want {
			t.Errorf("%v: dialled %s, want %s", c.environment, got, c.want)
		}
	}
}

func TestABadAddressIsRefusedWithoutItsPassword(t *testing.T) {
	for _, value := range []string{"ftp://u:SECRET@a.test", "http://u:SECRET@a.test:port", "http://", "http://u:1/SECRET@a.test", "u:SECRET%@a.test"} {
		_, err := FromEnvironment(environment{"HTTPS_PROXY": value}.get, nil)
		if err == nil || !strings.Contains(err.Error(), "HTTPS_PROXY") || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v", value, err)
		}
	}
}

func TestATunnelOutlivesItsDial(t *testing.T) {
	conn, _, err := dialWith(t, environment{Variable: "http://me:p%40ss@a.test"}, answer("Basic bWU6cEBzcw==", "200 Connection established"))
	expectEcho(t, conn, err)
}

func TestOnlyARefusalIsFinal(t *testing.T) {
	for status, final := range map[string]bool{"403 Forbidden": true, "407 Proxy Authentication Required": true, "503 Service Unavailable": false} {
		_, _, err := dialWith(t, environment{Variable: "a.test:1"}, answer("", status))
		if err == nil || errors.Is(err, ErrRefused) != final || !strings.Contains(err.Error(), status) || !strings.Contains(err.Error(), "a.test:1 (HKCTL_PROXY)") {
			t.Errorf("%s: got %v", status, err)
		}
	}
}

func TestASilentProxyEndsWithTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, _, err := dialWith(t, environment{Variable: "a.test"}, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		if !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestSOCKS(t *testing.T) {
	conn, dialled, err := dialWith(t, environment{"HTTPS_PROXY": "socks5://a.test"}, func(conn net.Conn) {
		for _, turn := range [][2][]byte{
			{{5, 1, 0}, {5, 0}},
			{{5, 1, 0, 1, 203, 0, 113, 7, 7443 >> 8, 7443 & 255}, {5, 0, 0, 1, 0, 0, 0, 0, 0, 0}},
		} {
			got := make([]byte, len(turn[0]))
			if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, turn[0]) {
				return
			}
			_, _ = conn.Write(turn[1])
		}
		_, _ = io.Copy(conn, conn)
	})
	if expectEcho(t, conn, err); dialled != "a.test:1080" {
		t.Errorf("dialled %s", dialled)
	}
}
