package osimage

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Target is a kind of snapshot.
type Target struct {
	OS   spec.OS
	Arch hkctlv1.Arch
}

func (t Target) String() string { return fmt.Sprintf("%s %s", t.OS, hetznerdata.ArchName(t.Arch)) }

// Job is a snapshot to build, and the server to build it on.
type Job struct {
	Target
	ServerType, Location string
	// DiskGB is the smallest disk that the snapshot will fit.
	DiskGB int
}

// What a builder needs. The rescue system keeps the downloaded image in memory.
const (
	builderDiskGB   = 40
	builderMemoryGB = 4
)

// Plan picks a builder that is in stock: the smallest disk, so that the snapshot fits the most
// types, then the lowest price. A type or a location that is not empty narrows the choice.
func Plan(catalogue *hetznerdata.Catalogue, target Target, serverType, location string, now time.Time) (Job, error) {
	type choice struct {
		Job
		price hetznerdata.Money
	}
	var choices []choice
	for _, t := range catalogue.Types {
		if t.Arch != target.Arch || t.DiskGB < builderDiskGB || t.MemoryGB < builderMemoryGB || cmp.Or(serverType, t.Name) != t.Name {
			continue
		}
		for at, offer := range t.Offers {
			if offer.Orderable(now) && cmp.Or(location, at) == at {
				choices = append(choices, choice{Job{target, t.Name, at, t.DiskGB}, offer.Monthly})
			}
		}
	}
	if len(choices) == 0 {
		return Job{}, finding.BuilderUnavailable.Errorf("%s needs an %s builder with %d GB of memory and %d GB of disk, and none can be ordered of type %s in %s",
			target, hetznerdata.ArchName(target.Arch), builderMemoryGB, builderDiskGB, cmp.Or(serverType, "any"), cmp.Or(location, "any location"))
	}
	return slices.MinFunc(choices, func(a, b choice) int {
		return cmp.Or(cmp.Compare(a.DiskGB, b.DiskGB), cmp.Compare(a.price, b.price), cmp.Compare(a.ServerType, b.ServerType), cmp.Compare(a.Location, b.Location))
	}).Job, nil
}
