package spec

import "slices"

// TemporaryNATPool names the server that carries the traffic while a sole NAT server is resized or replaced.
const TemporaryNATPool = "nat-temp"

// NAT describes the servers that forward private-only nodes' traffic.
type NAT struct {
	// Hetzner's server type.
	Type string `json:"type" required:"true" lower:"true"`
	// 1 unless set, or 2. With two, the other takes over within 30 seconds when the active one dies.
	Count *int `json:"count,omitzero"`
	// The first one's location. Unless set, that of the first control plane.
	Location string `json:"location,omitzero" lower:"true"`
	// The second one's location. Unless set, another of the pools' locations, if they have more than one.
	StandbyLocation string `json:"standby_location,omitzero" lower:"true"`
}

// Servers returns how many NAT servers there are. The setting is not filled in,
// since a controller from before it could not read the spec then.
func (n *NAT) Servers() int {
	switch {
	case n == nil:
		return 0
	case n.Count == nil:
		return 1
	}
	return *n.Count
}

// NATLocations lists the locations that the NAT servers are spread over.
func (c *Cluster) NATLocations() []string {
	nat := c.Network.NAT
	if nat == nil {
		return nil
	}
	if nat.Servers() == 1 {
		return []string{nat.Location}
	}
	if nat.StandbyLocation != "" {
		return slices.Compact([]string{nat.Location, nat.StandbyLocation})
	}
	for _, pool := range c.Pools() {
		for _, location := range pool.AllLocations() {
			if location != nat.Location && pool.MaxCount() > 0 {
				return []string{nat.Location, location}
			}
		}
	}
	return []string{nat.Location}
}
