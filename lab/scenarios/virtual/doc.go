// Package virtual holds the scenarios that run hkctl, controllers and agents in
// one process on sim machines, in virtual time. Hours of a cluster's life take seconds.
package virtual
