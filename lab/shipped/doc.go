// Package shipped holds tests of the agent's real binary on a systemd machine,
// with a stand-in for the controller.
package shipped
