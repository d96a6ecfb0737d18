package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	netproxy "golang.org/x/net/proxy"
)

// ErrRefused marks an answer that asking again would not change.
var ErrRefused = errors.New("it refuses the tunnel")

// longestReply bounds the headers of a proxy's answer.
const longestReply = 64 << 10

type tunnel struct {
	variable string
	proxy    *url.URL
	direct   Dialer
}

func (t tunnel) dial(ctx context.Context, network, address string) (net.Conn, error) {
	open := t.connect
	if strings.HasPrefix(t.proxy.Scheme, "socks") {
		open = t.socks
	}
	conn, err := open(ctx, network, address)
	if err != nil {
		return nil, fmt.Errorf("through the proxy %s (%s): %w", t.proxy.Host, t.variable, err)
	}
	return conn, nil
}

// connect opens a tunnel with HTTP's CONNECT.
func (t tunnel) connect(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := t.direct(ctx, network, t.proxy.Host)
	if err != nil {
		return nil, err
	}
	if t.proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: t.proxy.Hostname(), MinVersion: tls.VersionTLS12})
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })
	err = t.ask(conn, address)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (t tunnel) ask(conn net.Conn, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if user := t.proxy.User; user != nil {
		password, _ := user.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// A TLS server waits for its client, so the buffer cannot swallow any of the tunnel's bytes.
	reply, err := http.ReadResponse(bufio.NewReader(io.LimitReader(conn, longestReply)), request) //nolint:bodyclose // The body is the tunnel.
	if err != nil {
		return err
	}
	answer := fmt.Sprintf("%d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	switch code := reply.StatusCode; {
	case code/100 == 2:
		return nil
	case code == http.StatusForbidden, code == http.StatusMethodNotAllowed, code == http.StatusProxyAuthRequired:
		return fmt.Errorf("%w: %s", ErrRefused, answer)
	default:
		return errors.New(answer)
	}
}

func (t tunnel) socks(ctx context.Context, network, address string) (net.Conn, error) {
	dialer, err := netproxy.FromURL(t.proxy, forward{ctx, t.direct})
	if err != nil {
		return nil, err
	}
	return dialer.(netproxy.ContextDialer).DialContext(ctx, network, address)
}

// forward is a Dialer in the form that the SOCKS client takes.
type forward struct {
	ctx    context.Context
	direct Dialer
}

func (f forward) Dial(network, address string) (net.Conn, error) {
	return f.direct(f.ctx, network, address)
}
