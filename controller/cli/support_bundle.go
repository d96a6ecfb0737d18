package cli

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	"github.com/hkctl/hkctl/controller/internal/operator/bundle"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// bundleNodes is how many nodes' journals a bundle has, unless told otherwise.
const bundleNodes = 30

func (a *app) supportBundleCommand() *cobra.Command {
	var nodes []string
	var lines uint32
	cmd := &cobra.Command{
		Use:   "support-bundle [FILE]",
		Short: "Write an archive of status, events and logs",
		Long: fmt.Sprintf(`Write a .tar.gz with the cluster's status, findings, events, live cluster file and journals.

Secrets and the text of your values, manifests, files and hooks are taken out. Names, addresses and what programs have logged stay, so read it before you share it.
It has the journals of up to %d nodes: those in trouble first, then control planes. With no controller, it has Hetzner's view.`, bundleNodes),
		Example: "  hkctl support-bundle\n  hkctl support-bundle bug.tar.gz --node prod-general-7",
		Args:    cobra.MaximumNArgs(1),
		RunE: a.withCluster(func(ctx context.Context, s *session, args []string) error {
			name := fmt.Sprintf("hkctl-support-%s-%s", s.cluster.Name, time.Now().UTC().Format("20060102-150405"))
			file := append(args, name+".tar.gz")[0]
			var archive bytes.Buffer
			into := bundle.New(&archive, name, a.knownSecrets())
			done := a.waitFor("collecting status, events and journals")
			err := a.collect(ctx, s, into, nodes, lines)
			done()
			if err != nil {
				return err
			}
			if err := into.Close(); err != nil {
				return err
			}
			if err := writeNew(a.path(file), archive.Bytes(), 0o600); err != nil {
				return refuse(err)
			}
			return a.result(fileDocument{file}, func(out *display.Printer) { out.Linef("Wrote %s. Read it before you share it.", file) })
		}),
	}
	cmd.Flags().StringArrayVar(&nodes, "node", nil, "take only this node's journal; may be repeated")
	cmd.Flags().Uint32VarP(&lines, "lines", "n", 2000, "lines of each journal; 0 for all")
	return cmd
}

// knownSecrets are those that this machine can read.
func (a *app) knownSecrets() []string {
	var secrets []string
	if cluster, _ := config.Load(a.path(a.file)); cluster != nil {
		config.Resolve(cluster, a.path(a.file), a.env.LookupEnv) // One that cannot be read here is left to the patterns.
		secrets = cluster.SecretValues()
	}
	if token, err := hetznerapi.FindToken(a.getenv); err == nil {
		secrets = append(secrets, token)
	}
	return secrets
}

func (a *app) collect(ctx context.Context, s *session, into *bundle.Writer, nodes []string, lines uint32) error {
	// add keeps what it can: a broken cluster is when a bundle is wanted.
	add := func(write func(context.Context, *display.Printer) error, parts ...string) {
		ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
		defer cancel()
		var text strings.Builder
		out := display.NewPrinter(&text, false)
		if err := write(ctx, out); err != nil {
			out.Linef("(incomplete: %s)", client.Reason(err))
			a.log.Tonef(display.Caution, "%s is incomplete: %s", strings.Join(parts, "/"), client.Reason(err))
		}
		into.Add(text.String(), parts...)
	}
	status, answered, err := s.view(ctx)
	if err != nil {
		return err
	}
	into.Add("hkctl "+version.Current()+"\n", "version.txt")
	var texts []string
	if answered {
		add(func(ctx context.Context, out *display.Printer) error {
			cluster, err := s.liveSpec(ctx)
			if err == nil {
				texts = cluster.FreeTexts()
				out.Document(config.Write(cluster.Withheld()))
			}
			return err
		}, "cluster.yaml")
	}
	withholder := redact.NewWithholder(texts)
	status = redact.Withhold(withholder, status)
	add(func(_ context.Context, out *display.Printer) error { out.JSON(display.StatusOf(status)); return nil }, "status.json")
	add(func(_ context.Context, out *display.Printer) error { out.Status(status); return nil }, "status.txt")
	if !answered {
		return nil
	}
	add(func(ctx context.Context, out *display.Printer) error {
		return a.readEvents(ctx, s, false, func(event *hkctlv1.Event) error { out.Event(redact.Withhold(withholder, event)); return nil })
	}, "events.txt")
	if len(nodes) == 0 {
		nodes = nodesOfInterest(status)
	}
	var journals errgroup.Group
	journals.SetLimit(8)
	for _, node := range nodes {
		journals.Go(func() error {
			add(func(ctx context.Context, out *display.Printer) error {
				return s.journal(ctx, node, lines, func(entry *hkctlv1.JournalEntry) { out.LogEntry(redact.Withhold(withholder, entry)) })
			}, "journals", node+".log")
			return ctx.Err()
		})
	}
	return journals.Wait()
}

func (s *session) journal(ctx context.Context, node string, lines uint32, take func(*hkctlv1.JournalEntry)) error {
	stream, err := s.Logs(ctx, &hkctlv1.LogsRequest{Node: node, Query: &hkctlv1.LogQuery{Lines: lines}})
	if err != nil {
		return err
	}
	return client.Receive(stream, func(reply *hkctlv1.LogsResponse) error {
		for _, entry := range reply.GetEntries() {
			take(entry)
		}
		return nil
	})
}

func nodesOfInterest(status *hkctlv1.ClusterStatus) []string {
	var troubled, controlPlanes, rest []string
	for _, node := range status.GetNodes() {
		named := slices.ContainsFunc(status.GetFindings(), func(f *hkctlv1.Finding) bool { return f.GetNode() == node.GetName() })
		switch {
		case named || !node.GetReady():
			troubled = append(troubled, node.GetName())
		case node.GetRole() == hkctlv1.Role_ROLE_CONTROL_PLANE:
			controlPlanes = append(controlPlanes, node.GetName())
		default:
			rest = append(rest, node.GetName())
		}
	}
	// However many nodes are in trouble, the control planes are part of the story.
	all := slices.Concat(troubled[:min(len(troubled), max(bundleNodes-len(controlPlanes), 0))], controlPlanes, rest)
	return all[:min(len(all), bundleNodes)]
}
