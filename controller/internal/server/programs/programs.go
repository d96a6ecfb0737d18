// Package programs decides which of hkctl's own binaries a cluster needs, and
// moves the cluster to a newer release of them.
package programs

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/blobs"
	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/model/invitation"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Library is the binaries that a controller holds for its nodes.
type Library struct {
	*clusterstate.Shared
	Blobs blobs.Store
	Files hostfs.Files
	// Version is this controller's.
	Version string
}

// TakeLocal stores the binaries that came with this controller's image, so that they need no upload.
func (l Library) TakeLocal(arch hkctlv1.Arch) *hkctlv1.Programs {
	local := &hkctlv1.Programs{Version: l.Version}
	for _, p := range [][2]string{{layout.AgentProgram, layout.AgentBinary}, {layout.ControllerProgram, layout.ControllerBinary}} {
		sum, err := l.takeFile(p[1])
		if err != nil {
			l.Log.Warn("a local program cannot be served to other nodes", "path", p[1], "err", err)
			continue
		}
		local.Programs = append(local.Programs, &hkctlv1.Program{Name: p[0], Arch: arch, Sha256: sum})
	}
	return local
}

func (l Library) takeFile(path string) (string, error) {
	file, err := l.Files.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	return l.Blobs.Add(file)
}

// Offer returns the programs that must still be uploaded. Once there are none,
// it makes the offered release the cluster's. An update that has stopped
// is taken back by offering the release that this controller still runs.
func (l Library) Offer(ctx context.Context, actor string, offer *hkctlv1.OfferProgramsRequest) ([]*hkctlv1.Program, error) {
	view, offered, next := l.Store.View(), offer.GetPrograms(), offer.GetRevision()
	checkBase := func(r *hkctlv1.Record) error {
		if offer.GetBaseRevision() == 0 {
			return nil
		}
		return record.CheckBase(r, offer.GetBaseRevision())
	}
	if err := checkBase(view.Record); err != nil {
		return nil, err
	}
	if next == nil {
		next = view.Current()
	}
	cluster, err := spec.Unmarshal(next.GetSpec())
	if err != nil {
		return nil, err
	}
	// Until this controller runs a release, a mended copy of it may take the place of the first.
	upgrade := offered.GetVersion() != view.GetPrograms().GetVersion() || offered.GetVersion() != l.Version
	target := merge(view, offered, upgrade, next, cluster, l.Blobs)
	wanted := slices.DeleteFunc(slices.Clone(target.GetPrograms()), func(p *hkctlv1.Program) bool {
		return l.Blobs.Has(p.GetSha256()) || record.Program(offered, p.GetName(), p.GetArch()) != p.GetSha256()
	})
	if len(wanted) > 0 || len(target.GetPrograms()) == 0 || proto.Equal(target, view.GetPrograms()) {
		return wanted, nil
	}
	var withdrawn []*hkctlv1.Invitation
	err = l.Store.Update(ctx, func(r *hkctlv1.Record) error {
		if err := checkBase(r); err != nil {
			return err
		}
		if withdrawn = nil; replacesAgent(r.GetPrograms(), target) {
			withdrawn = invitation.Open(r, time.Now())
			r.Invitations = nil // Their commands check the old agent's SHA-256.
		}
		r.Programs = target
		return nil
	})
	if err != nil {
		return nil, err
	}
	if upgrade {
		l.Events.Auditf(actor, "programs-updated", "", "agents and controllers go to %s", target.GetVersion())
	}
	for _, open := range withdrawn {
		l.Events.Auditf(actor, "invitation-withdrawn", open.GetNode(), "the invitation for %s is withdrawn, since it is for another build of the agent", open.GetNode())
	}
	return nil, nil
}

func replacesAgent(old, next *hkctlv1.Programs) bool {
	return slices.ContainsFunc(old.GetPrograms(), func(p *hkctlv1.Program) bool {
		return p.GetName() == layout.AgentProgram && record.Program(next, p.GetName(), p.GetArch()) != p.GetSha256()
	})
}

// merge keeps what the cluster has of the offered release, and adds what it needs.
func merge(view *record.View, offered *hkctlv1.Programs, upgrade bool, next *hkctlv1.Revision, cluster *spec.Cluster, held blobs.Store) *hkctlv1.Programs {
	target := &hkctlv1.Programs{Version: offered.GetVersion()}
	if !upgrade {
		for _, p := range view.GetPrograms().GetPrograms() {
			if held.Has(p.GetSha256()) || record.Program(offered, p.GetName(), p.GetArch()) == "" {
				target.Programs = append(target.Programs, p)
			}
		}
	}
	for _, p := range offered.GetPrograms() {
		had := record.Program(view.GetPrograms(), p.GetName(), p.GetArch()) != ""
		if record.Program(target, p.GetName(), p.GetArch()) == "" && (had || needed(p, view, next, cluster, offered.GetVersion(), upgrade)) {
			target.Programs = append(target.Programs, p)
		}
	}
	return target
}

// needed reports whether any server may lack the program in that release.
func needed(p *hkctlv1.Program, view *record.View, next *hkctlv1.Revision, cluster *spec.Cluster, release string, upgrade bool) bool {
	// The architecture of an external machine is known only when it joins.
	if p.GetName() == layout.AgentProgram && len(cluster.ExternalPools()) > 0 {
		return true
	}
	holders := view.SortedNodes()
	if p.GetName() == layout.ControllerProgram {
		holders = view.ControlPlanes()
	}
	inUse := slices.ContainsFunc(holders, func(n *hkctlv1.NodeRecord) bool { return n.GetServer().GetArch() == p.GetArch() })
	if inUse && upgrade {
		return true
	}
	// The controller is large, and the architecture of a type is known here only once a server has it.
	if p.GetName() == layout.ControllerProgram && !inUse && !hasNewControlPlaneType(view, cluster) {
		return false
	}
	return slices.ContainsFunc(next.GetImages(), func(image *hkctlv1.Image) bool {
		return image.GetArch() == p.GetArch() && (image.GetStock() || image.GetVersion() != release)
	})
}

func hasNewControlPlaneType(view *record.View, cluster *spec.Cluster) bool {
	for _, pool := range cluster.ControlPlanes {
		for _, placement := range pool.Placements() {
			if !slices.ContainsFunc(view.ControlPlanes(), func(n *hkctlv1.NodeRecord) bool { return n.GetServer().GetType() == placement.Type }) {
				return true
			}
		}
	}
	return false
}
