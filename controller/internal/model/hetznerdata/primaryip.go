package hetznerdata

// PrimaryIP is a server's public address as the API last showed it.
type PrimaryIP struct {
	Resource
	Placed
	// Address is, for IPv6, the /64 in CIDR form.
	Address string
	// AssigneeID is 0 unless a server or a load balancer has it.
	AssigneeID int64
	OnServer   bool
}

// Deletable reports whether it is a cluster's own, and not protected.
func (ip PrimaryIP) Deletable(clusterID string) bool {
	return Owned(ip.Labels, clusterID) && !ip.Protected
}
