package api

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// batchSize keeps a message of entries or events well within gRPC's default limit.
const batchSize = 200

func (s *clusterService) Logs(in *hkctlv1.LogsRequest, stream grpc.ServerStreamingServer[hkctlv1.LogsResponse]) error {
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	query := in.GetQuery()
	if query == nil {
		query = new(hkctlv1.LogQuery)
	}
	// "-u k3s" means k3s on a worker too, where its unit has another name.
	if slices.ContainsFunc(query.GetUnits(), func(unit string) bool { return unit == "k3s" }) {
		query.Units = append(query.Units, layout.K3sAgentUnit)
	}
	agent, err := s.calls.place(ctx, in.GetNode(), &hkctlv1.WatchCallsResponse{Call: &hkctlv1.WatchCallsResponse_Logs{Logs: query}})
	if err != nil {
		return s.storedLogs(in.GetNode(), query, stream)
	}
	err = each(ctx, agent.Next, func(message *hkctlv1.AnswerRequest) error {
		if len(message.GetEntries()) == 0 {
			return nil
		}
		return stream.Send(forCaller(ctx, s, &hkctlv1.LogsResponse{Entries: s.redactEntries(message.GetEntries())}))
	})
	return lostAgent(in.GetNode(), except(err, io.EOF))
}

func (s *clusterService) storedLogs(name string, query *hkctlv1.LogQuery, stream grpc.ServerStreamingServer[hkctlv1.LogsResponse]) error {
	entries, err := s.Journals.Query(name, query)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := s.node(name); err != nil {
			return err
		}
		return finding.NodeUnreachable.Errorf("the agent on %s is not connected, and this controller has none of its journal", name)
	}
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return stream.Send(&hkctlv1.LogsResponse{Stored: true})
	}
	for batch := range slices.Chunk(entries, batchSize) {
		if err := stream.Send(forCaller(stream.Context(), s, &hkctlv1.LogsResponse{Entries: batch, Stored: true})); err != nil {
			return err
		}
	}
	return nil
}

// lostAgent keeps the agent's own gRPC status from passing for the controller's.
func lostAgent(name string, err error) error {
	if err == nil || len(finding.In(err)) > 0 {
		return err
	}
	return finding.NodeUnreachable.Errorf("the connection to %s was lost: %v", name, err)
}

// node returns a node by name, or an error that lists some that exist.
func (s *clusterService) node(name string) (*hkctlv1.NodeRecord, error) {
	const listed = 10
	view := s.Store.View()
	if n := view.Node(name); n != nil {
		return n, nil
	}
	var names []string
	for _, n := range view.SortedNodes()[:min(len(view.GetNodes()), listed)] {
		names = append(names, n.GetName())
	}
	unknown := finding.NodeUnknown.Newf("the cluster has no node %q; it has %s", name, strings.Join(names, ", "))
	return nil, &finding.Error{Code: codes.InvalidArgument, Findings: finding.List{unknown}}
}
