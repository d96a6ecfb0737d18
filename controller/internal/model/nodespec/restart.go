package nodespec

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// RestartKey identifies all that k3s reads only when it starts. Two revisions
// with the same key for a pool differ only in what can change live.
//
// Agents restart k3s when its key changes, all at once. So a release of hkctl
// must not change the key that an existing revision has; a test holds it.
func RestartKey(revision *hkctlv1.Revision, c *spec.Cluster, poolName string) string {
	pool, ok := c.Pool(poolName)
	if !ok {
		return ""
	}
	hash := sha256.New()
	fmt.Fprintln(hash, revision.GetK3S().GetVersion(), revision.GetTokenEpoch(), pool.Role == spec.RoleControlPlane && c.API.LoadBalancer.Enabled)
	hash.Write(startSettings(c, pool).yaml())
	hash.Write(registries(c.NodeSettings(pool).Registries))
	// Another VLAN is another interface, and the tunnel on the old one goes with it.
	if v := c.Network.VSwitch; v != nil && pool.External {
		fmt.Fprintln(hash, "vlan", v.VLAN)
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// RecordedRestartKey is RestartKey for a revision in the record. Loops ask for it in every pass, so it is remembered.
func RecordedRestartKey(view *record.View, number uint64, poolName string) string {
	revision, cluster := view.Revision(number)
	key := fmt.Sprintln("restart", poolName, revision.GetK3S().GetVersion(), revision.GetTokenEpoch())
	return view.Derived(number, key, func() string { return RestartKey(revision, cluster, poolName) })
}

// Restarts reports whether moving a node from one revision to another restarts its k3s.
func Restarts(from, to *hkctlv1.Revision, fromSpec, toSpec *spec.Cluster, node *hkctlv1.NodeRecord) bool {
	if _, stays := hetznerdata.Pool(toSpec, node.GetPool()); !stays {
		return false
	}
	return RestartKey(from, fromSpec, node.GetPool()) != RestartKey(to, toSpec, node.GetPool())
}
