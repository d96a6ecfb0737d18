package link

import (
	"context"
	"errors"
	"time"

	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const identifyTimeout = 3 * time.Second

// Controller returns the address of the controller that the agent is connected to, or "".
func (l *Link) Controller() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.address
}

// Identify asks any one controller which build it is.
func (l *Link) Identify(ctx context.Context, address string) (*pb.IdentifyResponse, error) {
	own := l.credential.Load()
	if own == nil {
		return nil, errors.New("the agent has no certificate")
	}
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	conn, hangUp, err := l.connect(ctx, endpoint{address, l.Store.Essentials().Contact.CA}, own.certificate)
	if err != nil {
		return nil, err
	}
	defer hangUp()
	return pb.NewNodeServiceClient(conn).Identify(ctx, &pb.IdentifyRequest{})
}
