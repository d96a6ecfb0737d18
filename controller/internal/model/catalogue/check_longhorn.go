package catalogue

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const (
	longhornDiskLabel       = "node.longhorn.io/create-default-disk"
	longhornDisksAnnotation = "node.longhorn.io/default-disks-config"
	longhornLabelledOnly    = "defaultSettings.createDefaultDiskLabeledNodes"
)

// IsForLonghorn reports whether a pool has a volume at Longhorn's data folder, or asks Longhorn for disks.
func IsForLonghorn(pool spec.Pool, dataPath string) bool {
	return asksForDisks(pool) || pool.Annotations[longhornDisksAnnotation] != "" ||
		slices.ContainsFunc(pool.Volumes, func(v spec.Volume) bool { return strings.HasPrefix(dataPath+"/", v.Mount+"/") })
}

func asksForDisks(pool spec.Pool) bool {
	return pool.Labels[longhornDiskLabel] == "true" || pool.Labels[longhornDiskLabel] == "config"
}

func (f *final) checkLonghorn() {
	var manager placement
	selector := "longhornManager.nodeSelector"
	if own, _ := lookup(f.values, selector).(values); len(own) == 0 {
		selector = "global.nodeSelector"
	}
	if convert(lookup(f.values, "longhornManager.tolerations"), &manager.tolerations) != nil || convert(lookup(f.values, selector), &manager.selector) != nil {
		return // Values of another shape are the chart's to refuse.
	}
	dataPath := LonghornFolder(f.Cluster)
	withDisks, open := 0, false // An external pool may have any number of nodes.
	for at, pool := range f.poolsWithServers() {
		taint, repelled := untoleratedTaint(f.TaintsOf(pool), manager.tolerations)
		label, lacking := lacks(pool, manager.selector)
		unused := func(reason string) string {
			return fmt.Sprintf("Longhorn would not use the storage of pool %s: %s", pool.Name, reason)
		}
		switch meant := IsForLonghorn(pool, dataPath); {
		case repelled && meant:
			f.reportAt(finding.FileConflict, at+".taints", unused("it does not tolerate the taint "+taint.String()),
				fmt.Sprintf("Remove the taint, or add {key: %s, operator: Exists} to addons.longhorn.values.global.tolerations.", taint.Key))
		case lacking && meant:
			f.reportAt(finding.FileConflict, at+".labels", unused("the pool lacks the label "+yamldoc.Printable(label)), "Give it the label, or remove addons.longhorn.values."+selector+".")
		case repelled, lacking:
		case f.on(longhornLabelledOnly) && !asksForDisks(pool):
			if meant {
				f.reportAt(finding.FileRisk, at+".labels", unused("it makes disks only on labelled nodes"), "Give the pool the label `"+longhornDiskLabel+": \"true\"`.")
			}
		default:
			withDisks, open = withDisks+pool.MaxCount(), open || pool.External
			f.checkLonghornDisks(at, pool, dataPath)
		}
	}
	const replicas = "persistence.defaultClassReplicaCount"
	if len(f.found) == 0 && !open && f.number(replicas) > withDisks && (withDisks == 0 || !f.on("defaultSettings.replicaSoftAntiAffinity")) {
		f.report(finding.FileRisk, replicas, fmt.Sprintf("is over the number of nodes with a disk for it, %d, so its volumes would lack replicas", withDisks), "Lower it, or add nodes that Longhorn may use.")
	}
	if f.on("persistence.defaultClass") && f.AddonEnabled(spec.AddonCSI) && f.Addons[spec.AddonCSI].Values["storageClasses"] == nil {
		f.report(finding.FileRisk, "persistence.defaultClass", "makes a second default class beside hcloud-volumes, and Kubernetes uses whichever is newer",
			"Set addons.hcloud-csi.values.storageClasses to [{name: hcloud-volumes, defaultStorageClass: false, reclaimPolicy: Delete}].")
	}
}

// checkLonghornDisks covers a pool that Longhorn runs on.
func (f *final) checkLonghornDisks(at string, pool spec.Pool, dataPath string) {
	disks := pool.Annotations[longhornDisksAnnotation]
	switch configured := pool.Labels[longhornDiskLabel] == "config"; {
	case configured && !json.Valid([]byte(disks)):
		f.reportAt(finding.FileRisk, at+".labels", fmt.Sprintf("pool %s has the label %s: config, and no JSON in the annotation %s", pool.Name, longhornDiskLabel, longhornDisksAnnotation), "Add the annotation, or set the label to \"true\".")
	case configured && !f.on(longhornLabelledOnly):
		f.reportAt(finding.FileRisk, at+".labels", fmt.Sprintf("Longhorn ignores the label %s of pool %s, and the disks that its annotation lists", longhornDiskLabel, pool.Name), "Set addons.longhorn.values."+longhornLabelledOnly+" to true.")
	}
	for i, v := range pool.Volumes {
		if strings.Contains(v.Name+v.Mount, "longhorn") && !strings.HasPrefix(dataPath+"/", v.Mount+"/") && !strings.Contains(disks, v.Mount) {
			f.reportAt(finding.FileRisk, fmt.Sprintf("%s.volumes[%d].mount", at, i), fmt.Sprintf("Longhorn keeps its data in %s, and not on the volume at %s", yamldoc.Quote(dataPath), yamldoc.Quote(v.Mount)),
				"Mount the volume there, or set addons.longhorn.values.defaultSettings.defaultDataPath.")
		}
	}
}
