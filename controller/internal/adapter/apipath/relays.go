package apipath

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/signature"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/relay"
)

const (
	// lentWithin is how long hkctl takes to open another stream.
	lentWithin = 500 * time.Millisecond
	errorBytes = 512
)

var (
	errNotOffered = errors.New("it offers no connection")
	errNoAnswer   = errors.New("no answer")
)

// order asks a relay for a connection.
type order struct {
	address string
	result  chan<- dialled
	// over closes when nobody waits for the result any more.
	over <-chan struct{}
}

type dialled struct {
	conn net.Conn
	err  error
}

func (p *Paths) ordersFor(path string) chan order {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.orders[path] == nil {
		p.orders[path] = make(chan order)
	}
	return p.orders[path]
}

func (p *Paths) dialThrough(ctx context.Context, path, address string) (net.Conn, error) {
	// With a public address, the fault is more likely Hetzner's, and should be named quickly.
	var impatient <-chan time.Time
	if path == Lent && !p.isBehindNAT(p.Store.View()) {
		impatient = time.After(lentWithin)
	}
	result := make(chan dialled)
	select {
	case p.ordersFor(path) <- order{address, result, ctx.Done()}:
	case <-impatient:
		return nil, errNotOffered
	case <-ctx.Done():
		return nil, errNotOffered
	}
	select {
	case made := <-result:
		return made.conn, made.err
	case <-ctx.Done():
		return nil, errNoAnswer
	}
}

// Carry holds a relay's stream until a connection is wanted, and returns when that has ended.
// The path is a NAT server's name, or Lent.
func (p *Paths) Carry(path string, stream hkctlv1.NodeService_RelayServer) error {
	ctx := stream.Context()
	var wanted order
	select {
	case wanted = <-p.ordersFor(path):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	near, far := net.Pipe()
	defer far.Close()
	made := dialled{near, connect(stream, wanted)}
	select {
	case wanted.result <- made:
		if made.err == nil {
			relay.Pump(ctx, far, func(data []byte) error { return stream.Send(&hkctlv1.RelayResponse{Data: data}) }, stream.Recv)
		}
	case <-wanted.over:
	}
	return nil
}

func connect(stream hkctlv1.NodeService_RelayServer, wanted order) error {
	if err := stream.Send(&hkctlv1.RelayResponse{Address: wanted.address}); err != nil {
		return err
	}
	answered := make(chan error, 1)
	go func() { // It ends with the stream at the latest.
		answer, err := stream.Recv()
		if answer.GetError() != "" {
			err = errors.New(signature.Line([]byte(answer.GetError()), errorBytes))
		}
		answered <- err
	}()
	select {
	case err := <-answered:
		return err
	case <-wanted.over:
		return errNoAnswer
	}
}
