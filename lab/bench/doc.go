// Package bench holds the benchmarks behind `make bench`. Each adds rows to one
// table of figures and targets, which is printed at the end of the run.
package bench
