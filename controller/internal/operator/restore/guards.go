package restore

import (
	"net/netip"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// KeepGuards gives a backup's record a revision with whatever the operator's cluster file guards better, since that
// may have been applied after the backup. It returns those settings. With no firewall left, the file also says who reaches the controller.
func KeepGuards(r *hkctlv1.Record, file *spec.Cluster, moved bool, author string) (changes []*hkctlv1.Change, err error) {
	next, err := spec.Unmarshal(record.Current(r).GetSpec())
	if err != nil {
		return nil, err
	}
	take := func(setting string, stricter bool, set func()) {
		if stricter {
			set()
			changes = append(changes, &hkctlv1.Change{Disruption: live, Kind: "setting", Name: setting, Detail: "as in your cluster file, not as in the backup"})
		}
	}
	take("controller.exec", next.Controller.Exec.On() && !file.Controller.Exec.On(), func() { next.Controller.Exec = spec.Off })
	take("delete_protection.cluster", file.DeleteProtection.Cluster && !next.DeleteProtection.Cluster, func() { next.DeleteProtection.Cluster = true })
	had, has := next.Firewall, file.Firewall
	take("firewall.api_sources", within(has.APISources, had.APISources) && !within(had.APISources, has.APISources), func() { next.Firewall.APISources = has.APISources })
	take("firewall.controller_sources", moved && !slices.Equal(had.ControllerSources, has.ControllerSources), func() { next.Firewall.ControllerSources = has.ControllerSources })
	if len(changes) == 0 {
		return nil, nil
	}
	return changes, addRevision(r, next, author)
}

func addRevision(r *hkctlv1.Record, next *spec.Cluster, author string) (err error) {
	revision := proto.CloneOf(record.Current(r))
	revision.Number, revision.Author, revision.Time, revision.Content = revision.GetNumber()+1, author, timestamppb.Now(), nil
	revision.Spec, err = spec.Marshal(next)
	r.Revisions = append(r.Revisions, revision)
	return err
}

// within reports whether each of the inner ranges lies in one of the outer.
func within(inner, outer []netip.Prefix) bool {
	return !slices.ContainsFunc(inner, func(in netip.Prefix) bool {
		return !slices.ContainsFunc(outer, func(out netip.Prefix) bool { return out.Bits() <= in.Bits() && out.Contains(in.Addr()) })
	})
}
