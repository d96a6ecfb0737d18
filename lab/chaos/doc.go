// Package chaos is the fault simulation. A seed picks a series of commands and
// the faults that strike during each. The real hkctl, controllers and agents go
// through them on sim machines in virtual time, watched for any breach of the
// invariants. Then the faults end, and the cluster must converge and be destroyed.
//
//	HKCTL_CHAOS_SEEDS=17 go test -v ./lab/chaos     # one seed, with its trace
//	HKCTL_CHAOS_SEEDS=1-1000 go test ./lab/chaos    # a range
package chaos
