// Package linux is the real machine behind package host.
package linux
