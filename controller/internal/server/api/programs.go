package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip" // hkctl compresses the programs that it uploads.
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/server/programs"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/identity"
	"github.com/hkctl/hkctl/proto/layout"
)

const chunkBytes = 256 << 10

func (s Server) programs() programs.Library {
	return programs.Library{Shared: s.Shared, Blobs: s.Blobs, Files: s.Files, Version: s.Version}
}

func (s *clusterService) OfferPrograms(ctx context.Context, in *hkctlv1.OfferProgramsRequest) (*hkctlv1.OfferProgramsResponse, error) {
	wanted, err := s.programs().Offer(ctx, callerOf(ctx).name, in)
	return &hkctlv1.OfferProgramsResponse{Wanted: wanted}, err
}

func (s *clusterService) Upload(stream grpc.ClientStreamingServer[hkctlv1.UploadRequest, hkctlv1.UploadResponse]) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	err = s.Blobs.Put(first.GetSha256(), blobs.Chunks(first.GetChunk(), func() ([]byte, error) {
		message, err := stream.Recv()
		return message.GetChunk(), err
	}))
	if errors.Is(err, blobs.ErrChecksum) {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if err != nil {
		return err
	}
	return stream.SendAndClose(&hkctlv1.UploadResponse{})
}

func (s *nodeService) Identify(context.Context, *hkctlv1.IdentifyRequest) (*hkctlv1.IdentifyResponse, error) {
	return &hkctlv1.IdentifyResponse{Version: s.Version, Uptime: durationpb.New(time.Since(s.started))}, nil
}

func (s *nodeService) Download(in *hkctlv1.DownloadRequest, stream grpc.ServerStreamingServer[hkctlv1.DownloadResponse]) error {
	c := callerOf(stream.Context())
	// A snapshot holds every secret, so a node gets only what its own state names, and encrypted backups to keep.
	if c.id.Kind == identity.Node && !nodespec.Names(s.Desired(c.name), in.GetSha256()) && !s.Backups.Lends(c.name, in.GetSha256()) {
		return status.Error(codes.PermissionDenied, "this node's desired state does not name that file")
	}
	file, err := s.Blobs.Open(in.GetSha256())
	if err != nil {
		return status.Errorf(codes.NotFound, "this controller does not have the file: %v", err)
	}
	defer file.Close()
	for {
		chunk := make([]byte, chunkBytes)
		n, err := file.Read(chunk)
		if err != nil {
			return except(err, io.EOF)
		}
		if err := stream.Send(&hkctlv1.DownloadResponse{Chunk: chunk[:n]}); err != nil {
			return err
		}
	}
}

// agentDownloads serves the agent's binary, which is no secret, to servers that have no certificate yet.
func (s Server) agentDownloads() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+cloudinit.ProgramsPath+layout.AgentProgram+"/{arch}", func(w http.ResponseWriter, r *http.Request) {
		arch, known := hkctlv1.Arch_value["ARCH_"+strings.ToUpper(r.PathValue("arch"))]
		view := s.Store.View()
		if !known || view == nil {
			http.NotFound(w, r)
			return
		}
		file, err := s.Blobs.Open(record.Program(view.GetPrograms(), layout.AgentProgram, hkctlv1.Arch(arch)))
		if err != nil {
			http.Error(w, "this controller does not have the agent for that architecture yet", http.StatusServiceUnavailable)
			return
		}
		defer file.Close()
		http.ServeContent(w, r, layout.AgentProgram, time.Time{}, file)
	})
	return mux
}
