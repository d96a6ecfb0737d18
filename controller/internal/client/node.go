package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"slices"

	"google.golang.org/grpc/codes"

	"github.com/hkctl/hkctl/controller/internal/finding"
)

// ConnectTo makes the controller on a node the one that is called, until it is lost.
func (c *Client) ConnectTo(ctx context.Context, node string) error {
	info, err := c.Connect(ctx)
	if err != nil || info.GetNode() == node {
		return err
	}
	answering := []string{info.GetNode()}
	for _, address := range info.GetControllerAddresses() {
		limited, cancel := context.WithTimeout(ctx, probeTimeout)
		found := c.probe(limited, address).found
		cancel()
		if found == nil {
			continue
		}
		if found.info.GetNode() == node {
			c.Close()
			c.mu.Lock()
			c.current = found
			c.mu.Unlock()
			return nil
		}
		answering = append(answering, found.info.GetNode())
		found.conn.Close()
	}
	f := finding.RecoveryRefused.Newf("no controller answers on %q", node)
	f.Evidence, f.Fix = slices.Compact(slices.Sorted(slices.Values(answering))), "Choose one of the control planes above, whose controllers answer."
	return &finding.Error{Code: codes.InvalidArgument, Findings: finding.List{f}}
}

// UploadFile gives the controller a file, and returns its SHA-256.
func (c *Client) UploadFile(ctx context.Context, path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return "", err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	return sum, c.upload(ctx, path, sum)
}
