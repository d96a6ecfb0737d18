package change

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// folderLimit lets an agent reconnect, or finish an update that this same apply began.
const folderLimit = 15 * time.Second

// askFolders asks the agents, all at once, what the revision's new mounts would hide.
func (p Planner) askFolders(ctx context.Context, w clusterstate.World, wanted *hkctlv1.Revision) (map[plan.MountPoint]plan.Folder, error) {
	if p.AskFolder == nil {
		return nil, nil
	}
	cluster, err := spec.Unmarshal(wanted.GetSpec())
	if err != nil {
		return nil, err
	}
	return p.askAll(ctx, plan.MountPoints(w.View, cluster)), nil
}

// askVolumes asks the agents of the pools that shrink whether their volumes hold files. One that is away is not waited for.
func (p Planner) askVolumes(ctx context.Context, w clusterstate.World, wanted *hkctlv1.Revision) (map[plan.MountPoint]plan.Folder, error) {
	cluster, err := spec.Unmarshal(wanted.GetSpec())
	if err != nil || p.AskFolder == nil {
		return nil, err
	}
	queries := plan.ShrinkingMounts(w.View, cluster)
	maps.DeleteFunc(queries, func(point plan.MountPoint, _ *hkctlv1.FolderQuery) bool { return !w.UpWithAgent(w.Node(point.Node)) })
	return p.askAll(ctx, queries), nil
}

func (p Planner) askAll(ctx context.Context, queries map[plan.MountPoint]*hkctlv1.FolderQuery) map[plan.MountPoint]plan.Folder {
	ctx, cancel := context.WithTimeout(ctx, folderLimit)
	defer cancel()
	folders := map[plan.MountPoint]plan.Folder{}
	var mu sync.Mutex
	var calls sync.WaitGroup
	for point, query := range queries {
		calls.Go(func() {
			folder := p.askFolder(ctx, point.Node, query)
			mu.Lock()
			defer mu.Unlock()
			folders[point] = folder
		})
	}
	calls.Wait()
	return folders
}

func (p Planner) askFolder(ctx context.Context, name string, query *hkctlv1.FolderQuery) plan.Folder {
	failure := "its agent did not answer"
	for ctx.Err() == nil {
		content, err := p.AskFolder(ctx, name, query)
		if err == nil {
			return plan.Folder{Files: content.GetSamples()}
		}
		if ctx.Err() == nil {
			failure = err.Error()
		}
		_ = sleep.OrFail(ctx, time.Second) // The loop's condition sees the end.
	}
	return plan.Folder{Failure: failure}
}
