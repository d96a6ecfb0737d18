package provision

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// uniqueName joins the parts and ends in a hash of them and the cluster's ID. So it fits Hetzner's
// 64 characters, and never meets a stranger's resource or one that an earlier cluster of this name left.
func uniqueName(clusterID string, parts ...string) string {
	const room = 54
	sum := sha256.Sum256([]byte(clusterID + "/" + strings.Join(parts, "/")))
	name := strings.Join(parts, "-")
	return name[:min(len(name), room)] + "-" + hex.EncodeToString(sum[:4])
}
