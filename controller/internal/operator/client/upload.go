package client

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Supply offers node programs to the controller, and uploads those that it
// wants until it wants none. It is safe to repeat.
func (c *Client) Supply(ctx context.Context, dir libexec.Dir, offer *hkctlv1.OfferProgramsRequest, onUpload func(*hkctlv1.Program)) error {
	sent := map[string]bool{}
	for {
		reply, err := c.OfferPrograms(ctx, offer)
		if err != nil || len(reply.GetWanted()) == 0 {
			return err
		}
		// One at a time, since the controller may by then have got the others elsewhere.
		program := reply.GetWanted()[0]
		path := dir.Path(program.GetName(), program.GetArch())
		if libexec.SHA256(offer.GetPrograms().GetPrograms(), program.GetName(), program.GetArch()) != program.GetSha256() {
			return fmt.Errorf("the controller wants %q, which was not offered", program.GetName())
		}
		if sent[path] {
			return fmt.Errorf("the controller took %s, and still wants it", path)
		}
		onUpload(program)
		err = c.upload(ctx, path, program.GetSha256(), grpc.UseCompressor(gzip.Name))
		// This is how gRPC says that the other side lacks the compression, as a controller that is being updated may.
		if status.Code(err) == codes.Unimplemented {
			err = c.upload(ctx, path, program.GetSha256())
		}
		if err != nil {
			return err
		}
		sent[path] = true
	}
}

func (c *Client) upload(ctx context.Context, path, sha256 string, options ...grpc.CallOption) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := c.Upload(ctx, options...)
	if err != nil {
		return err
	}
	for first := sha256; ; first = "" {
		chunk := make([]byte, 256<<10)
		n, err := file.Read(chunk)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		// When Send fails, the reason comes with the reply.
		if n == 0 || stream.Send(&hkctlv1.UploadRequest{Sha256: first, Chunk: chunk[:n]}) != nil {
			_, err = stream.CloseAndRecv()
			return err
		}
	}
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
