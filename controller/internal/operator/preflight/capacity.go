package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// usableShare is about what a kubelet finds of a type's memory or disk.
const usableShare = 0.92

// capacity holds what a pool sets aside against each of its types. What the pool has had all along is only a warning.
func (c *check) capacity(pool filePool) {
	if pool.path == "network.nat" {
		return
	}
	flags := rules.KubeletFlagsOf(c.cluster, pool.path, &pool.Pool)
	reserved, swap := rules.ReservedBy(flags), max(cmp.Or(pool.Node.Swap, c.cluster.Node.Swap), 0)
	old := c.appliedPool(pool)
	unchanged := old.Name != "" && rules.ReservedBy(rules.KubeletFlagsOf(c.old, pool.path, &old)) == reserved && c.old.NodeSettings(old).Swap == swap
	path := cmp.Or(flags["kube-reserved"].Path, flags["system-reserved"].Path, flags["eviction-hard"].Path)
	const gib = float64(spec.GiB)
	for _, at := range pool.Placements() {
		serverType, known := c.catalogue.Types[at.Type]
		if !known {
			continue
		}
		kind := finding.FileConflict
		if unchanged && slices.Contains(old.Placements(), at) {
			kind = finding.FileRisk
		}
		var taken []string
		if reserved.MilliCPU >= float64(serverType.Cores)*1000 {
			taken = append(taken, fmt.Sprintf("%g of its %d cores", reserved.MilliCPU/1000, serverType.Cores))
		}
		if reserved.Memory >= serverType.MemoryGB*gib*usableShare {
			taken = append(taken, fmt.Sprintf("%.1f of its %g GB of memory", reserved.Memory/gib, serverType.MemoryGB))
		}
		disk := float64(serverType.DiskGB) * gib * usableShare
		if reserved.Disk >= disk {
			taken = append(taken, fmt.Sprintf("%.0f of its %d GB of disk", reserved.Disk/gib, serverType.DiskGB))
		}
		if len(taken) > 0 {
			c.add(path, kind.Newf("what is reserved leaves a %s of pool %q nothing for pods: it takes %s", at.Type, pool.Name, strings.Join(taken, " and "))).Fix =
				"Reserve less with `kube_reserved` and `system_reserved`, or choose a larger type."
		}
		const systemAndImages = 8 * gib
		if float64(swap) > disk-systemAndImages && swap > 0 {
			swapPath := "node.swap"
			if pool.Node.Swap > 0 {
				swapPath = pool.path + ".node.swap"
			}
			c.add(swapPath, kind.Newf("a swap file of %s fills the %d GB disk of a %s", swap, serverType.DiskGB, at.Type)).Fix = "Give a smaller size, such as 2G."
		}
	}
}

// nodeGroups refuses what the controller would only find once its servers bill. A running cluster has shown what fits.
func (c *check) nodeGroups() {
	groups, most := len(c.cluster.NodeGroups("")), catalogue.MostNodeGroups
	if c.old != nil {
		most = max(most, len(c.old.NodeGroups("")))
	}
	if groups > most {
		c.add("workers", finding.AutoscalerConfig.Newf("the autoscaled pools have %d types and locations in all, and the autoscaler's environment holds %d", groups, most)).Fix =
			"Use fewer autoscaled pools, locations or fallbacks."
	}
}
