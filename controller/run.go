package controller

import (
	"context"
	"fmt"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/redact"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Run is the controller, until the context ends.
func Run(ctx context.Context, options Options) error {
	records, err := store.Open(options.Records)
	if err != nil {
		return err
	}
	defer records.Close()
	shared, redactor := &clusterstate.Shared{Store: records, Observed: observed.New(), Log: options.Logger}, redact.New(records.View)
	if shared.Events, err = history.OpenEvents(options.StateDir, options.Logger, redactor.Text); err != nil {
		return err
	}
	if records.Damage != nil {
		shared.Events.Add(&hkctlv1.Event{Kind: "record-damaged", Severity: hkctlv1.Severity_SEVERITY_WARNING, Evidence: []string{records.Damage.Error()},
			Message: "the controller's database was damaged and is set aside; the record comes from its spare copy, or from Kubernetes"})
	}
	claim, err := identify(shared, hostfs.Files{Root: options.Root})
	if err != nil {
		return err
	}
	listener, err := options.Listen(ctx, ":"+strconv.Itoa(layout.ControllerPort))
	if err != nil {
		return fmt.Errorf("open the controller's port: %w", err)
	}

	server, loops := assemble(options, shared, redactor)
	server.Claim = claim
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return server.Serve(ctx, listener) })
	for _, loop := range loops {
		group.Go(func() error { loop(ctx); return nil })
	}
	return group.Wait()
}
