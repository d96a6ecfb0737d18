package vnet

import (
	"io"
	"log"
	"net"
	"net/http"
	"time"
)

// ServeProxy serves an HTTP CONNECT proxy until Close, and returns its URL. Its tunnels
// start at the Operator, so they lead into this network and nowhere else.
func (n *Network) ServeProxy() (string, error) {
	listener, err := n.ListenForServices()
	if err != nil {
		return "", err
	}
	server := &http.Server{Handler: http.HandlerFunc(n.tunnel), ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	n.work.Go(func() { _ = server.Serve(listener) }) // It only fails by being closed.
	n.work.Go(func() {
		<-n.ctx.Done()
		server.Close()
	})
	return "http://" + listener.Addr().String(), nil
}

func (n *Network) tunnel(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodConnect {
		http.Error(w, "the lab's proxy knows only CONNECT", http.StatusMethodNotAllowed)
		return
	}
	inner, err := n.Operator.Dial(r.Context(), r.Host)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer inner.Close()
	outer, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer outer.Close()
	if _, err := io.WriteString(outer, "HTTP/1.1 200 OK\r\n\r\n"); err == nil {
		n.splice(readAhead{outer, buffered}, inner)
	}
}

// readAhead is a connection some of whose bytes may be in a buffer already.
type readAhead struct {
	net.Conn
	buffered io.Reader
}

func (c readAhead) Read(into []byte) (int, error) { return c.buffered.Read(into) }
