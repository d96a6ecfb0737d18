package controller

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/core"
	"github.com/hkctl/hkctl/controller/internal/adapter/history"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/nodespec"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/server/api"
	"github.com/hkctl/hkctl/controller/internal/server/leader"
	"github.com/hkctl/hkctl/controller/internal/server/metrics"
	"github.com/hkctl/hkctl/controller/internal/server/overview"
	"github.com/hkctl/hkctl/controller/internal/workflow/backup"
	"github.com/hkctl/hkctl/controller/internal/workflow/machines"
	"github.com/hkctl/hkctl/controller/internal/workflow/membership"
	"github.com/hkctl/hkctl/controller/internal/workflow/recovery"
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
	env := &core.Env{
		Version: options.Version, StateDir: options.StateDir, Root: options.Root,
		Transport: options.Transport, Dial: options.Dial, Log: options.Logger,
		Store: records, Live: observed.New(), Desired: new(nodespec.Cache),
		Journals: history.NewJournals(options.StateDir), Blobs: blobs.In(options.StateDir),
	}
	if env.Events, err = history.OpenEvents(options.StateDir, env.Log, env.Redact); err != nil {
		return err
	}
	if records.Damage != nil {
		env.Events.Add(&hkctlv1.Event{Kind: "record-damaged", Severity: hkctlv1.Severity_SEVERITY_WARNING, Evidence: []string{records.Damage.Error()},
			Message: "the controller's database was damaged and is set aside; the record comes from its spare copy, or from Kubernetes"})
	}
	claim, err := identify(env)
	if err != nil {
		return err
	}
	listener, err := options.Listen(ctx, ":"+strconv.Itoa(layout.ControllerPort))
	if err != nil {
		return fmt.Errorf("open the controller's port: %w", err)
	}

	servers := machines.New(env)
	backups := backup.New(env)
	recoveries := &recovery.Manager{Env: env, Backups: backups, Fleet: servers}
	work := workflows(env, servers, recoveries)
	board := overview.New(env, work.sources()...)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return api.Server{Env: env, Claim: claim, Fleet: servers, Overview: board, Backups: backups, Recovery: recoveries}.Serve(ctx, listener)
	})
	for _, run := range []func(context.Context){
		servers.Watch,
		board.Run,
		backups.Mirror,
		metrics.Server{Env: env, Listen: options.Listen, Status: board.Latest}.Run,
		func(ctx context.Context) { membership.Connect(ctx, env, options.Kube) },
		func(ctx context.Context) {
			leader.Run(ctx, env, func(ctx context.Context) { work.run(ctx, env, recoveries) })
		},
		func(ctx context.Context) { tidy(ctx, env) },
	} {
		group.Go(func() error { run(ctx); return nil })
	}
	return group.Wait()
}

// identify learns which node this is, and returns the claim of a first server.
func identify(env *core.Env) (*layout.Claim, error) {
	claim, claimErr := readBootFile[layout.Claim](env, layout.ClaimPath)
	member, memberErr := readBootFile[layout.Member](env, layout.MemberPath)
	switch view := env.Store.View(); {
	case claimErr != nil || memberErr != nil:
		return nil, errors.Join(claimErr, memberErr)
	case member != nil:
		env.SetSelf(member.Node)
	case claim != nil && view != nil:
		// Claimed, and restarted before its agent wrote the file.
		env.SetSelf(view.GetWriter())
	case claim == nil:
		return nil, fmt.Errorf("neither %s nor %s exists; the controller runs only on a control plane that hkctl made", layout.MemberPath, layout.ClaimPath)
	}
	if view := env.Store.View(); view != nil && env.Self() == "" {
		return nil, fmt.Errorf("%s is missing; the agent writes it again", layout.MemberPath)
	}
	return claim, nil
}

// readBootFile returns nil for a file that does not exist.
func readBootFile[F layout.BootFile](env *core.Env, path string) (*F, error) {
	data, err := env.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var file F
	if err == nil {
		file, err = layout.Parse[F](data)
	}
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return &file, nil
}
