package converge

import (
	"context"
	"fmt"
	"slices"

	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/proto/layout"
)

// localStorage is where k3s keeps local volumes, so the policy's label for it is one that pods may write to.
const localStorage = layout.K3sDataDir + "/storage"

// inspectVolumeLabel labels a file system that has no label yet, and new files
// inherit from it. It never walks the volume, nor changes a label that it finds.
func (e *Engine) inspectVolumeLabel(ctx context.Context, dir string) (*drift, error) {
	if !e.wantsSELinux() || !e.unlabelled(dir) {
		return nil, nil
	}
	if !e.modulesLoaded() {
		return nil, errBlocked // One may have a rule for this folder.
	}
	label, err := e.volumeLabel(ctx, dir)
	if err != nil || label == "" {
		return nil, err
	}
	return &drift{kind: "label", expected: true, fix: func(context.Context) error {
		// The root comes last, since its label says that this is done.
		for _, name := range []string{dir + "/lost+found", dir} {
			if !e.unlabelled(name) {
				continue
			}
			if err := e.Host.SELinux.SetLabel(name, label); err != nil {
				return fmt.Errorf("label %s as %s: %w", name, label, err)
			}
		}
		return nil
	}}, nil
}

func (e *Engine) unlabelled(name string) bool {
	label, err := e.Host.SELinux.Label(name)
	return err == nil && (label == "" || disk.LabelType(label) == "unlabeled_t")
}

// volumeLabel is the pods' label, unless the folder has a job in the system. It
// is empty while the policy lacks k3s's rules, which policyGuards reports.
func (e *Engine) volumeLabel(ctx context.Context, dir string) (string, error) {
	own, err := e.disk.Labels(ctx, dir, true)
	overlaps := func(state string) bool { return layout.Overlap(state, dir) }
	if err != nil || !isCatchAll(own.Want) || slices.ContainsFunc([]string{layout.K3sDataDir, layout.AgentStateDir, layout.ControllerStateDir}, overlaps) {
		return own.Want, err
	}
	pods, err := e.Host.SELinux.PolicyLabel(ctx, localStorage, true)
	if isCatchAll(pods) {
		return "", err
	}
	return pods, err
}

// isCatchAll reports whether a label is one that the policy gives to folders that it has no rule for.
func isCatchAll(label string) bool {
	return slices.Contains([]string{"", "default_t", "mnt_t", "usr_t", "var_t", "var_lib_t"}, disk.LabelType(label))
}
