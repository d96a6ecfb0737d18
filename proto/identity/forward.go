package identity

// gRPC metadata of calls that a standby controller forwards to the active one.
const (
	// CallerHeader holds the operator's certificate in DER, and CallerAddressHeader where
	// the operator called from. They are believed only from a controller.
	CallerHeader        = "hkctl-caller-bin"
	CallerAddressHeader = "hkctl-caller-address"
	// ForActiveHeader asks a standby to forward even a call that it would answer for itself, such as Info.
	ForActiveHeader = "hkctl-for-active"
)
