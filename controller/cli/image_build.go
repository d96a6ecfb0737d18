package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/display"
	"github.com/hkctl/hkctl/controller/internal/operator/osimage"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// imageOrder is a request for snapshots.
type imageOrder struct {
	targets []osimage.Target
	// serverType and location narrow the choice of builder.
	serverType, location string
	yes                  bool
}

func (a *app) imageBuildCommand() *cobra.Command {
	var order imageOrder
	var systems, archs []string
	command := &cobra.Command{
		Use:   "build",
		Short: "Build snapshots with this hkctl's agent and controller in them",
		Long: `Build snapshots of MicroOS or Leap Micro with this hkctl's agent and controller in them.

This runs Packer (on the PATH, or HKCTL_PACKER), which makes one server for each snapshot and
deletes it afterwards. Packer uses SSH, on that server only; in the snapshot, sshd is off.`,
		Example: "  hkctl image build\n  hkctl image build --os leapmicro --arch arm --location hel1 --yes",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if order.targets, err = imageTargets(systems, archs); err != nil {
				return refuse(err)
			}
			made, err := a.buildImages(cmd.Context(), order)
			if err != nil {
				if len(made) > 0 {
					printSnapshots(a.log, made)
				}
				return err
			}
			return a.result(imagesDocument{made}, func(out *display.Printer) { printSnapshots(out, made) })
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&systems, "os", []string{string(spec.MicroOS)}, "microos, leapmicro or both")
	flags.StringSliceVar(&archs, "arch", []string{"x86", "arm"}, "x86, arm or both")
	flags.StringVar(&order.serverType, "type", "", "the builder's server type (default: the smallest in stock)")
	flags.StringVar(&order.location, "location", "", "the builder's location (default: any); the snapshot works in all")
	yesFlag(command, &order.yes)
	return command
}

func imageTargets(systems, archs []string) ([]osimage.Target, error) {
	known := map[string]hkctlv1.Arch{
		"x86": hkctlv1.Arch_ARCH_AMD64, "amd64": hkctlv1.Arch_ARCH_AMD64, "arm": hkctlv1.Arch_ARCH_ARM64, "arm64": hkctlv1.Arch_ARCH_ARM64}
	var targets []osimage.Target
	for _, system := range systems {
		for _, arch := range archs {
			target := osimage.Target{OS: spec.OS(strings.ToLower(system)), Arch: known[strings.ToLower(arch)]}
			switch {
			case target.OS.Stock():
				return nil, finding.Usage.Errorf("%s needs no snapshot; name it in the cluster file and apply", target.OS)
			case target.OS != spec.MicroOS && target.OS != spec.LeapMicro:
				return nil, finding.Usage.Errorf("--os is %q; use microos or leapmicro", system)
			case target.Arch == hkctlv1.Arch_ARCH_UNSPECIFIED:
				return nil, finding.Usage.Errorf("--arch is %q; use x86 or arm", arch)
			case !slices.Contains(targets, target):
				targets = append(targets, target)
			}
		}
	}
	if len(targets) == 0 {
		return nil, finding.Usage.Errorf("--os and --arch may not be empty")
	}
	return targets, nil
}

// buildImages says what it will build and on what, asks unless told yes, and builds it.
func (a *app) buildImages(ctx context.Context, order imageOrder) ([]osimage.Snapshot, error) {
	hetzner, err := a.project()
	if err != nil {
		return nil, err
	}
	builder := osimage.Builder{
		Cloud: hetzner.Client, Programs: a.libexec(),
		Progress: func(source, line string) { a.log.Linef("%s: %s", source, line) },
	}
	if builder.Packer, err = osimage.FindPacker(a.getenv("HKCTL_PACKER"), hetzner.token, a.endpoints().GetHetzner()); err != nil {
		return nil, refuse(err)
	}
	catalogue, err := hetzner.Catalogue(ctx)
	if err != nil {
		return nil, refuseBadToken(err)
	}
	jobs := make([]osimage.Job, len(order.targets))
	for i, target := range order.targets {
		if err := builder.Check(target); err != nil {
			return nil, refuse(err)
		}
		if jobs[i], err = osimage.Plan(catalogue, target, strings.ToLower(order.serverType), strings.ToLower(order.location), time.Now()); err != nil {
			return nil, refuse(err)
		}
	}
	for _, job := range jobs {
		a.log.Linef("%s: built on a %s in %s; it will fit types with %d GB of disk or more", job.Target, job.ServerType, job.Location, job.DiskGB)
	}
	a.log.Linef("Packer uses SSH on each builder, then deletes it. Hetzner bills the builder by the hour, and the snapshot by size until it is pruned.")
	if err := a.confirm(ctx, order.yes, "Build "+display.Count(len(jobs), "snapshot")+"?"); err != nil {
		return nil, err
	}
	return builder.Build(ctx, jobs)
}
