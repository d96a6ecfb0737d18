package disk

import (
	"context"
	"fmt"
	"strings"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Labels are the label that a file has and the one that the policy asks for.
type Labels struct{ Have, Want string }

// Wrong compares only types, as restorecon does: the user part of a healthy
// file's label varies with who made it.
func (l Labels) Wrong() bool { return l.Want != "" && LabelType(l.Have) != LabelType(l.Want) }

// LabelType returns the type in a label, such as bin_t.
func LabelType(label string) string {
	if parts := strings.SplitN(label, ":", 4); len(parts) >= 3 {
		return parts[2]
	}
	return label
}

// Labels reads a path's labels. Both are empty where SELinux is off.
func (d Disk) Labels(ctx context.Context, name string, folder bool) (Labels, error) {
	return d.labels(ctx, name, name, folder)
}

// Relabel gives a path the label that the policy asks for.
func (d Disk) Relabel(ctx context.Context, name string, folder bool) error {
	return d.labelAs(ctx, name, name, folder)
}

func (d Disk) labels(ctx context.Context, name, final string, folder bool) (labels Labels, err error) {
	if d.selinux.Mode() == host.SELinuxOff {
		return labels, nil
	}
	if labels.Want, err = d.selinux.PolicyLabel(ctx, final, folder); err != nil {
		return labels, &fault.Error{Cause: pb.Cause_CAUSE_NO_SELINUX_POLICY, Subject: final, Err: fmt.Errorf("ask the SELinux policy about %s: %w", final, err)}
	}
	if labels.Have, err = d.selinux.Label(name); err != nil {
		return labels, fmt.Errorf("read the label of %s: %w", name, err)
	}
	return labels, nil
}

// labelAs labels a file for the path that it will have, and reads the label back.
func (d Disk) labelAs(ctx context.Context, name, final string, folder bool) error {
	labels, err := d.labels(ctx, name, final, folder)
	if err != nil || !labels.Wrong() {
		return err
	}
	if err := d.selinux.SetLabel(name, labels.Want); err != nil {
		return fmt.Errorf("label %s as %s: %w", final, labels.Want, err)
	}
	if labels, err = d.labels(ctx, name, final, folder); err == nil && labels.Wrong() {
		return fmt.Errorf("%s is still labelled %s after being labelled %s", final, labels.Have, labels.Want)
	}
	return err
}
