package apipath

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/proto/relay"
)

// headStart is many times what a sound path takes. It spares a request the whole wait for a dead one.
const headStart = 500 * time.Millisecond

// requestKey finds a request's own context. net/http lets a dial outlive its request, to reuse the connection, which these never are.
type requestKey struct{}

// race starts on each path in turn, and takes the first connection that is made.
func (p *Paths) race(ctx context.Context, address string) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if request, ok := ctx.Value(requestKey{}).(context.Context); ok {
		defer context.AfterFunc(request, cancel)()
	}
	paths, results, over := p.ranked(p.World()), make(chan dialled), make(chan struct{})
	defer close(over)
	next := time.NewTimer(0)
	defer next.Stop()
	var failures []string
	for started := 0; len(failures) < len(paths); {
		select {
		case <-next.C:
			if started == len(paths) {
				continue
			}
			go func(path string) {
				conn, err := p.dial(ctx, path, address)
				select {
				case results <- dialled{conn, err}:
				case <-over:
					if err == nil {
						conn.Close()
					}
				}
			}(paths[started])
			started++
			next.Reset(headStart)
		case result := <-results:
			if result.err == nil {
				return result.conn, nil
			}
			failures = append(failures, result.err.Error())
			next.Reset(0)
		}
	}
	cause := errors.New(strings.Join(failures, "; "))
	if cutOff := p.CutOff(p.World()); cutOff != nil {
		cause = finding.List{cutOff}.Err()
	}
	// The retry policy knows by this that the request was never sent.
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: cause}
}

// ranked puts the controller's own paths before hkctl's, unless they are failing.
func (p *Paths) ranked(w clusterstate.World) []string {
	ranks := map[string]int{direct: 1, Lent: 3}
	paths := []string{direct, Lent}
	for _, n := range w.NATServers() {
		if name := n.GetName(); w.Agents[name].Connected {
			if paths = append(paths, name); node.IsGivingWay(w.Record, n) {
				ranks[name] = 2 // It may be switched off in the middle of a request.
			}
		}
	}
	for _, path := range paths {
		if path != Lent && p.sightingsOf(path).err != nil {
			ranks[path] += 4
		}
	}
	slices.SortStableFunc(paths, func(a, b string) int { return cmp.Compare(ranks[a], ranks[b]) })
	return paths
}

// dial connects by one path, and notes how that went.
func (p *Paths) dial(ctx context.Context, path, address string) (conn net.Conn, err error) {
	limited, cancel := context.WithTimeout(ctx, relay.DialLimit)
	defer cancel()
	if path == direct {
		conn, err = p.options.Dial(limited, address)
	} else {
		conn, err = p.dialThrough(limited, path, address)
	}
	if err != nil {
		err = fmt.Errorf("through %s: %w", path, err)
	}
	if err == nil || ctx.Err() == nil {
		p.note(path, err)
	}
	return conn, err
}
