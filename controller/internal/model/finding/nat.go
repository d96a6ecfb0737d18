package finding

// Faults of the way out of a cluster.
var (
	ControllerCutOff = define(Kind{
		Code: "controller-cut-off", Area: AreaHetzner,
		Cause: "The controller has no way to Hetzner's API, and the fault is in the cluster: its NAT servers are down, or the firewall or DNS is in the way.",
		Fix:   "Run `hkctl apply`. While hkctl runs it lends the controller its own connection, so the plan can power on or replace a NAT server, or put the firewall back.",
	})
	NATNoWayOut = define(Kind{
		Code: "nat-no-way-out", Area: AreaHetzner,
		Cause: "A NAT server's agent answers, but cannot open a connection to Hetzner's API.",
		Fix:   "Run `hkctl node reboot NODE`, or `hkctl node replace NODE` if that does not help.",
	})
)
