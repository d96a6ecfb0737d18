package plan

import (
	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// refuseOversize refuses a plan after which the record could outgrow its Secret. Even a sole
// control plane hands over through one. It comes last, since the record keeps the plan's losses.
func (p *planner) refuseOversize() {
	servers, size := largestRecord(p.wanted)
	losses := 0
	for _, change := range p.changes {
		losses += proto.Size(change.GetLoss())
	}
	for _, revision := range p.Record.GetRevisions() {
		for _, lost := range revision.GetApprovedLosses() {
			size += proto.Size(lost) / lossCompression
		}
	}
	grows := p.old == nil
	if !grows {
		_, before := largestRecord(p.old)
		_, after := largestRecord(p.wanted)
		grows = after > before
	}
	switch {
	case size > record.MaxSharedBytes && grows:
		p.found = append(p.found, finding.RecordTooLarge.Newf("with every pool at its largest the cluster has %d servers, whose record could take %d KiB; a Secret holds 1 MiB", servers, size>>10))
	case losses/lossCompression > max(record.MaxSharedBytes-size, record.BaseBytes/2):
		f := finding.RecordTooLarge.Newf("the list of what this plan deletes does not fit the cluster record")
		f.Fix = "Make the change in several applies."
		p.found = append(p.found, f)
	}
}

// lossCompression holds for IDs in hex, which are the worst case.
const lossCompression = 2

func largestRecord(c *spec.Cluster) (servers, size int) {
	size = record.BaseBytes
	for _, pool := range c.PoolsByPath() {
		count := pool.Count
		if pool.Autoscaled() {
			count = pool.Autoscale.Max
		}
		servers += count
		size += count * (record.NodeBytes + len(pool.Volumes)*record.VolumeBytes)
		if pool.HasFloatingIP() {
			size += count * record.VolumeBytes
		}
	}
	return servers, size
}
