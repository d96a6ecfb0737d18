package kubehetzner

import (
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/terraform"
)

// maxWrappers is how many local modules may lie between the folder and kube-hetzner.
const maxWrappers = 2

// Find picks the call of kube-hetzner in a folder, or in a local module that it calls. It is nil if there is none.
// Of several, it takes the one with the given label, or else the one in the given file.
func Find(folder *terraform.Folder, file, label string) (*terraform.Call, error) {
	var found []*terraform.Call
	var labels []string
	for _, outer := range folder.Calls {
		inner, err := within(outer, maxWrappers)
		if err != nil {
			return nil, err
		}
		if len(inner) > 0 {
			labels = append(labels, outer.Name)
		}
		if label == "" || outer.Name == label {
			found = append(found, inner...)
		}
	}
	if here := slices.DeleteFunc(slices.Clone(found), func(c *terraform.Call) bool { return c.File != file }); len(here) > 0 {
		found = here
	}
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(labels) == 0:
		return nil, nil
	default:
		f := finding.ImportUnreadable.Newf("%d modules match; kube-hetzner is called as %s", len(found), strings.Join(labels, " and "))
		f.File, f.Fix = folder.Dir, "Choose one with --module LABEL."
		return nil, finding.List{f}.Err()
	}
}

func within(call *terraform.Call, wrappers int) ([]*terraform.Call, error) {
	var found []*terraform.Call
	// A local copy of kube-hetzner is large, and says what it is by its name and its arguments.
	direct := call.Has("control_plane_nodepools")
	named := strings.Contains(strings.ToLower(call.Literal("source")), "kube-hetzner")
	if wrappers > 0 && (!named || !direct) {
		inner, err := call.Enter()
		if err != nil && !direct {
			return nil, err
		}
		for i := 0; inner != nil && i < len(inner.Calls); i++ {
			deeper, err := within(inner.Calls[i], wrappers-1)
			if err != nil {
				return nil, err
			}
			found = append(found, deeper...)
		}
	}
	if len(found) == 0 && (direct || named) {
		found = append(found, call)
	}
	return found, call.Err()
}
