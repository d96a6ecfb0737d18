package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) logsCommand() *cobra.Command {
	query := &hkctlv1.LogQuery{}
	var since time.Duration
	cmd := &cobra.Command{
		Use:   "logs NODE",
		Short: "Show a node's journal",
		Long: `Show a node's journal. It comes through the agent, so it needs neither k3s nor SSH.
For a node that is away, it shows the last lines that the controller received.`,
		Example:           "  hkctl logs prod-cp-1 -u k3s --since 10m\n  hkctl logs prod-general-1 -u k3s-agent -u hk-agent --follow",
		Args:              namedArgs("the node", 0),
		ValidArgsFunction: a.completeNode,
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			if since > 0 {
				query.Since = timestamppb.New(time.Now().Add(-since))
			}
			return a.printLogs(ctx, s, args[0], query)
		}),
	}
	cmd.Flags().StringArrayVarP(&query.Units, "unit", "u", nil, "show only this unit; may be repeated")
	cmd.Flags().BoolVar(&query.Follow, "follow", false, "go on showing lines as they are written")
	durationFlag(cmd, &since, "since", 0, "show only lines newer than this, such as 10m")
	cmd.Flags().Uint32VarP(&query.Lines, "lines", "n", 0, "start with only the last so many lines")
	return cmd
}

func (a *app) printLogs(ctx context.Context, s *session, node string, query *hkctlv1.LogQuery) error {
	document := struct {
		Node string `json:"node"`
		// Stored is set when the entries are the controller's copy.
		Stored  bool               `json:"stored"`
		Entries []display.LogEntry `json:"entries"`
	}{Node: node, Entries: []display.LogEntry{}}

	var last *hkctlv1.JournalEntry
	err := a.follow(ctx, s, query.GetFollow(), func(progress func()) error {
		request, shown := &hkctlv1.LogsRequest{Node: node, Query: proto.CloneOf(query)}, last
		if shown != nil {
			request.Query.Since, request.Query.Lines = shown.GetTime(), 0
		}
		stream, err := s.Logs(ctx, request)
		if err != nil {
			return err
		}
		return client.Receive(stream, func(reply *hkctlv1.LogsResponse) error {
			progress()
			if reply.GetStored() && !document.Stored {
				document.Stored = true
				a.log.Tonef(display.Caution, "%s is not connected. These are the last lines that the controller received.", node)
			}
			for _, entry := range reply.GetEntries() {
				if shown != nil && !entry.GetTime().AsTime().After(shown.GetTime().AsTime()) {
					continue
				}
				last, shown = entry, nil
				switch {
				case !a.json():
					a.out.LogEntry(entry)
				case query.GetFollow():
					a.out.JSONLine(display.LogEntryOf(entry))
				default:
					document.Entries = append(document.Entries, display.LogEntryOf(entry))
				}
			}
			return a.out.Err()
		})
	})
	if err != nil || query.GetFollow() {
		return err
	}
	return a.result(document, func(*display.Printer) {
		if last == nil {
			a.log.Tonef(display.Faint, "No entries.")
		}
	})
}
