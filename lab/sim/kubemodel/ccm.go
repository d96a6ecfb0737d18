package kubemodel

import (
	"context"
	"sync"

	"github.com/hkctl/hkctl/lab/ccm"
)

func init() { ccm.Embed() }

// cloudController runs the CCM for as long as its pod's container runs.
type cloudController struct {
	cluster   *Cluster
	available func() bool
	run       program
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

func (c *Cluster) runCCM(ctx context.Context, available func() bool) {
	cc := &cloudController{cluster: c, available: available, cancel: func() {}}
	defer cc.stop()
	c.Every(ctx, available, func(ctx context.Context) {
		switch run, ok := c.findProgram(roleCCM); {
		case !ok:
			cc.stop()
		case !run.sameRun(cc.run):
			cc.stop()
			cc.start(ctx, run)
		}
	})
}

func (cc *cloudController) start(ctx context.Context, run program) {
	ctx, cc.cancel = context.WithCancel(ctx)
	c := cc.cluster
	cloud, err := ccm.Connect(ctx, ccm.Process{
		Args: run.template.Args, Transport: run.machine.Transport(),
		Getenv: func(name string) string {
			switch {
			case name == "HCLOUD_TOKEN":
				return string(run.secret["token"])
			case name == "ROBOT_USER":
				return string(run.secret["robot-user"])
			case name == "ROBOT_PASSWORD":
				return string(run.secret["robot-password"])
			case name == "HCLOUD_NETWORK" && run.template.HostNetwork:
				return string(run.secret["network"])
			}
			return run.template.Env[name]
		},
		LookupFailed: func(err error) { c.read(func() { run.pod.Log = []string{ccm.LogLine('E', err.Error())} }) },
	})
	if !c.started(run, err, ccm.StartFailure) {
		return
	}
	cc.run = run
	cc.running.Go(func() {
		if err := cloud.Run(newClientset(c, cc.available)); err != nil {
			c.started(run, err, ccm.StartFailure)
		}
	})
}

func (cc *cloudController) stop() {
	cc.cancel()
	cc.running.Wait()
	cc.run = program{}
}
