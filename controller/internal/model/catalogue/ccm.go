package catalogue

import "time"

// ccmServerCache makes the CCM ask Hetzner about each server by its ID. With
// "all" it lists the project every 10 s while any node is NotReady, and deletes
// a Node that a listing missed. With "one" its route controller can take the
// few cached servers for all there are, and delete the routes of the others.
const ccmServerCache = "off"

const (
	// ccmMonitorPerNode allows for two requests about each NotReady node. With
	// every node NotReady, they take half of the project's 3,600 an hour.
	ccmMonitorPerNode = 4 * time.Second
	// ccmRefreshPerNode allows for one request about each node: 120 an hour.
	ccmRefreshPerNode = 30 * time.Second
	// ccmFewestNodes keeps one set of values for all small clusters.
	ccmFewestNodes = 16
)

// ccmArgs makes the CCM's rounds rarer as the cluster grows, so that they cost the same at any size.
func ccmArgs(t target) values {
	// New values restart the CCM, so they change only when the cluster doubles.
	nodes := ccmFewestNodes
	for nodes < t.MaxNodeCount() {
		nodes *= 2
	}
	args := values{
		// k3s's ServiceLB holds the usual port.
		"secure-port":                  "10288",
		"node-monitor-period":          (time.Duration(nodes) * ccmMonitorPerNode).String(),
		"node-status-update-frequency": (time.Duration(nodes) * ccmRefreshPerNode).String(),
		// Each new node waits for an answer from Hetzner, and hundreds may join at once.
		"concurrent-node-syncs": "10",
	}
	if t.Network.NativeRouting {
		// Routes always come from a listing, and one that misses a server costs it
		// its route. By default the CCM would look again only after 12 hours.
		args["min-resync-period"] = "5m"
	}
	return args
}
