package osimage

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	"github.com/hkctl/hkctl/images/packer"
	"github.com/hkctl/hkctl/proto/layout"
	"github.com/hkctl/hkctl/proto/version"
)

const (
	// labelBuild marks one build's server and snapshot.
	labelBuild = "hkctl/build"
	// buildTimeout allows for a slow mirror.
	buildTimeout = 90 * time.Minute
)

// Builder makes snapshots with Packer.
type Builder struct {
	Cloud  *hetznerapi.Client
	Packer Packer
	// Programs holds the agent and the controller to put in.
	Programs libexec.Dir
	// Progress gets each line that Packer prints, from several goroutines.
	Progress func(source, line string)
}

// variables are the template's.
type variables struct {
	OS         string `json:"os"`
	Arch       string `json:"arch"`
	ServerType string `json:"server_type"`
	Location   string `json:"location"`
	Version    string `json:"hkctl_version"`
	Build      string `json:"build"`
	Payload    string `json:"payload"`
}

// Check finds, with no request, what would stop a build of the target.
func (b Builder) Check(target Target) error {
	for _, name := range []string{layout.AgentProgram, layout.ControllerProgram} {
		if _, err := os.Stat(b.Programs.Path(name, target.Arch)); err != nil {
			return finding.ProgramsMissing.Errorf("the %s snapshot needs %s: %v", target, name, err)
		}
	}
	return nil
}

// Build runs the jobs side by side. It returns the snapshots that were made, even if others failed.
func (b Builder) Build(ctx context.Context, jobs []Job) ([]Snapshot, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, buildTimeout, errors.New("it did not finish in "+buildTimeout.String()))
	defer cancel()
	dir, err := os.MkdirTemp("", "hkctl-image-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	template := filepath.Join(dir, "template")
	if err := packer.WriteTemplate(template); err != nil {
		return nil, err
	}
	if err := b.Packer.run(ctx, "fetch Packer's Hetzner plugin", func(line string) { b.Progress("packer", line) }, "init", template); err != nil {
		return nil, err
	}

	var (
		building sync.WaitGroup
		mu       sync.Mutex
		made     = []Snapshot{}
		failures finding.List
	)
	for _, job := range jobs {
		building.Go(func() {
			id := strings.ToLower(rand.Text()[:10])
			snapshots, err := b.build(ctx, job, id, template, filepath.Join(dir, id))
			leftOver := b.deleteBuilder(ctx, id)
			mu.Lock()
			defer mu.Unlock()
			made = append(made, snapshots...)
			for _, err := range []error{err, leftOver} {
				if err != nil {
					failures = append(failures, finding.Explain(err, finding.ImageBuildFailed)...)
				}
			}
		})
	}
	building.Wait()
	return made, failures.Err()
}

func (b Builder) build(ctx context.Context, job Job, id, template, payload string) ([]Snapshot, error) {
	if err := packer.WritePayload(payload, filepath.Dir(b.Programs.Path(layout.AgentProgram, job.Arch))); err != nil {
		return nil, err
	}
	values, err := json.Marshal(variables{
		OS: string(job.OS), Arch: hetznerdata.ArchName(job.Arch), ServerType: job.ServerType, Location: job.Location, Build: id, Payload: payload,
		Version: strings.ReplaceAll(version.Current(), "+", "_"), // A label cannot hold a plus sign.
	})
	if err != nil {
		return nil, err
	}
	file := payload + ".pkrvars.json"
	if err := os.WriteFile(file, values, 0o600); err != nil {
		return nil, err
	}
	doing := "build the " + job.String() + " snapshot"
	if err := b.Packer.run(ctx, doing, func(line string) { b.Progress(job.String(), line) },
		"build", "-color=false", "-on-error=cleanup", "-var-file="+file, template); err != nil {
		return nil, err
	}
	made, err := labelled(ctx, b.Cloud, labelBuild+"="+id)
	if err == nil && len(made) == 0 {
		err = finding.ImageBuildFailed.Errorf("%s: Packer succeeded, but the project has no snapshot labelled %s=%s", doing, labelBuild, id)
	}
	return made, err
}

// deleteBuilder removes the server that Packer leaves if it is killed or its own clean-up fails.
func (b Builder) deleteBuilder(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Minute)
	defer cancel()
	servers, err := b.Cloud.API.Server.AllWithOpts(ctx, hcloud.ServerListOpts{ListOpts: hetznerapi.Labelled(labelBuild + "=" + id)})
	for _, server := range servers {
		result, _, failed := b.Cloud.API.Server.DeleteWithResult(ctx, server)
		if failed == nil {
			failed = b.Cloud.Wait(ctx, result.Action)
		}
		err = errors.Join(err, hetznerapi.IgnoreMissing(failed))
	}
	if err != nil {
		b.Progress("hkctl", "server hkctl-builder-"+id+" may be left over, and would bill")
		return finding.BuilderLeftOver.Errorf("server hkctl-builder-%s may be left over: %v", id, err)
	}
	return nil
}
