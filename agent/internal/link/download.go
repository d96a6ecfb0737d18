package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	grpcstatus "google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const downloadStall = 30 * time.Second

func (l *Link) setCurrent(client pb.NodeServiceClient, address string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.current, l.address = client, address
}

// Download copies a file from the controller. The caller checks its hash.
func (l *Link) Download(ctx context.Context, sha256 string, w io.Writer) error {
	l.mu.Lock()
	client := l.current
	l.mu.Unlock()
	if client == nil {
		return downloadFault(grpcstatus.Error(codes.Unavailable, "not connected"))
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stalled := time.AfterFunc(downloadStall, cancel)
	defer stalled.Stop()
	stream, err := client.Download(ctx, &pb.DownloadRequest{Sha256: sha256})
	if err != nil {
		return downloadFault(err)
	}
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return downloadFault(err)
		}
		if _, err := w.Write(response.GetChunk()); err != nil {
			return err
		}
		stalled.Reset(downloadStall)
	}
}

func downloadFault(err error) error {
	cause := pb.Cause_CAUSE_UNREACHABLE
	if code := grpcstatus.Code(err); code == codes.NotFound || code == codes.PermissionDenied {
		cause = pb.Cause_CAUSE_REFUSED
	}
	return &fault.Error{Cause: cause, Subject: "the controller", Err: fmt.Errorf("download from the controller: %s", grpcstatus.Convert(err).Message())}
}
