package pins

// The Gateway API's kinds, which no chart of the catalogue brings. Cilium 1.20 needs this release; Traefik 3.7 takes it.
const (
	GatewayGroup   = "gateway.networking.k8s.io"
	GatewayVersion = "v1.6.1"
	// GatewayKindsURL is the folder of the standard channel.
	GatewayKindsURL = "https://raw.githubusercontent.com/kubernetes-sigs/gateway-api/" + GatewayVersion + "/config/crd/standard"
	// GatewayKindsFolder is where a mirror of the charts has the same files.
	GatewayKindsFolder = "gateway-api-" + GatewayVersion
)

// GatewayKind is one file of that folder.
type GatewayKind struct{ Resource, SHA256 string }

// File is its name in the folder.
func (k GatewayKind) File() string { return GatewayGroup + "_" + k.Resource + ".yaml" }

// GatewayKinds returns every kind of the standard channel.
func GatewayKinds() []GatewayKind {
	return []GatewayKind{
		{"backendtlspolicies", "0d48c9e4b53dd9510cf615b9b1192d9d7afb07a1cc0498c9515627cb1c075419"},
		{"gatewayclasses", "53710048ba26f8620eed59d5e51b157ecf040daf5c6eef31a4b991e0808c4be5"},
		{"gateways", "25b885f5870b8fff1ae82efa2628b2761cef3745900c2aecf8fb76629a01255a"},
		{"grpcroutes", "53a8d029da8f07e55d3fa58a5cf6de5950dab19fbb8d6a8082fb5e51ca5ef6fc"},
		{"httproutes", "a424a0d6c953b162e71d1d97bb7e75012d8f1ac264e7274f2763d1b96ab39852"},
		{"listenersets", "bf4d4b02564999b2558b96e31465129895db9b3a8adfb90adb9c80eac52a3a70"},
		{"referencegrants", "8c645e9333cfa67790cc2a53e0c00076f88b2bd4230d2b49688c78bc34f9b2c3"},
		{"tcproutes", "d5104d0cf30e924f5e3c9e2e76abd46876401c34ca33b9e79321523eee78c7f6"},
		{"tlsroutes", "bb8b67926e5d9652cbfd2e19063b7c1d9e78806c9dd671608f57baef2f2e3bbb"},
		{"udproutes", "4b80684c2bf8ef4b0a2a3ab45164ac9f96258fc69912645ff50ced595b0aa6de"},
	}
}
