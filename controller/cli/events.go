package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func (a *app) eventsCommand() *cobra.Command {
	var follow, audit bool
	var node string
	cmd := &cobra.Command{
		Use:     "events",
		Short:   "Show what happened: servers, repairs, changes, and who asked for them",
		Example: "  hkctl events\n  hkctl events --node prod-general-1\n  hkctl events --audit\n  hkctl events --follow -o json",
		Args:    cobra.NoArgs,
		RunE: a.withCluster(func(ctx context.Context, s *session, _ []string) error {
			document := struct {
				Events []display.Event `json:"events"`
			}{[]display.Event{}}
			printed := false
			err := a.readEvents(ctx, s, follow, func(event *hkctlv1.Event) error {
				switch {
				case node != "" && event.GetNode() != node, audit && event.GetActor() == "":
				case !a.json():
					a.out.Event(event)
					printed = true
				case follow:
					a.out.JSONLine(display.EventOf(event))
				default:
					document.Events = append(document.Events, display.EventOf(event))
				}
				return a.out.Err()
			})
			if err != nil || follow {
				return err
			}
			return a.result(document, func(*display.Printer) {
				if !printed {
					a.log.Tonef(display.Faint, "No events.")
				}
			})
		}),
	}
	cmd.Flags().BoolVar(&follow, "follow", false, "go on showing events as they happen")
	cmd.Flags().BoolVar(&audit, "audit", false, "show only what operators did")
	cmd.Flags().StringVar(&node, "node", "", "show only this node's events")
	return cmd
}

func (a *app) readEvents(ctx context.Context, s *session, follow bool, handle func(*hkctlv1.Event) error) error {
	var newest time.Time
	return a.follow(ctx, s, follow, func(progress func()) error {
		// Each controller numbers its own events, so only their time says which were shown before a reconnection.
		shown := newest
		stream, err := s.Events(ctx, &hkctlv1.EventsRequest{Follow: follow})
		if err != nil {
			return err
		}
		return client.Receive(stream, func(reply *hkctlv1.EventsResponse) error {
			progress()
			for _, event := range reply.GetEvents() {
				at := event.GetTime().AsTime()
				if !at.After(shown) {
					continue
				}
				if at.After(newest) {
					newest = at
				}
				if err := handle(event); err != nil {
					return err
				}
			}
			return nil
		})
	})
}
