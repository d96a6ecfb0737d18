package finding

// Faults of Gateways.
var (
	GatewayUnserved = define(Kind{
		Code: "gateway-unserved", Area: AreaKubernetes,
		Cause: "No controller has taken up a Gateway, or made its Service. It is only a warning for a Gateway of your own.",
		Fix:   "Check its class against `kubectl get gatewayclasses`, and read the log of Traefik or of cilium-operator.",
	})
	GatewayFaulty = define(Kind{
		Code: "gateway-faulty", Area: AreaKubernetes, Warning: true,
		Cause: "A Gateway's controller refuses it or one of its listeners, as it does until a listener's certificate exists.",
		Fix:   "Mend what the evidence names. `kubectl describe certificate` says what cert-manager waits for.",
	})
)
