package kube

import "path"

// GatewayAPIVersion is that of Gateways and their classes.
const GatewayAPIVersion = "gateway.networking.k8s.io/v1"

// GatewayKinds asks for the pinned release of the Gateway API's kinds.
type GatewayKinds struct {
	// Oldest is the oldest release, such as v1.5, that will do if someone else installed it. It is empty if none is needed.
	Oldest string
	// Mirror is the mirror of the charts, if there is one.
	Mirror string
}

// Gateway is a Gateway as its controller reports it.
type Gateway struct {
	Object
	Class string
	// Seen is set once a controller has reported on its current spec.
	Seen bool
	// Faults say why it, or one of its listeners, serves nothing.
	Faults []string
}

// IsGateway tells the Gateway API's Gateways from those of other groups.
func (o Object) IsGateway() bool {
	return o.Kind == "Gateway" && path.Dir(o.APIVersion) == path.Dir(GatewayAPIVersion)
}
