package catalogue

import (
	"path"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// K3sData is the owner of the folders that a node cannot run without.
const K3sData = "k3s"

// DataFolder is where a program keeps its data on a node.
type DataFolder struct{ Owner, Path string }

// DataFolders returns those of k3s and of the enabled add-ons.
func DataFolders(c *spec.Cluster) []DataFolder {
	var folders []DataFolder
	for _, dir := range []string{layout.K3sDataDir + "/server", layout.K3sDataDir + "/agent", layout.K3sDataDir + "/data", "/var/lib/kubelet"} {
		folders = append(folders, DataFolder{K3sData, dir})
	}
	if dir := LonghornFolder(c); dir != "" {
		folders = append(folders, DataFolder{"Longhorn", dir})
	}
	return folders
}

// LonghornFolder returns where Longhorn makes each node's disk, or "" if it is not enabled.
func LonghornFolder(c *spec.Cluster) string {
	if !c.AddonEnabled(spec.AddonLonghorn) {
		return ""
	}
	final := merge(longhornValues(newTarget(c, Facts{})), c.Addons[spec.AddonLonghorn].Values)
	if dir, _ := lookup(final, "defaultSettings.defaultDataPath").(string); dir != "" {
		return path.Clean(dir)
	}
	return "/var/lib/longhorn" // The chart's own default.
}
