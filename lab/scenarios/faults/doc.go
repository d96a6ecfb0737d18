// Package faults holds one table of faults, each with the repair or the finding that it must bring.
// A test runs it in virtual time, and a benchmark in real time on both kinds of machine.
package faults
