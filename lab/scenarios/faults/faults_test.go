package faults

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/lab/systemd"
)

func TestMain(m *testing.M) { os.Exit(scenarios.Main(m)) }

// aftermath is long enough for Kubernetes and the add-ons to feel a node's fault.
const aftermath = 2 * time.Minute

func TestEachFaultIsRepairedOrNamedWithinTenSeconds(t *testing.T) {
	for _, f := range table {
		t.Run(f.layer+"/"+f.name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				tr := trial{labtest.Start(t, lab.Options{}), f, t}
				tr.Apply(base)
				took := tr.run()
				if t.Logf("took %s", took); took > promise {
					t.Errorf("took more than %s", promise)
				}
				for end := time.Now().Add(aftermath); time.Now().Before(end); time.Sleep(7 * time.Second) {
					tr.named()
				}
				if f.repair != "" {
					tr.Eventually("the cluster is ready", func() bool { return ask[scenarios.Status](tr, "status").Ready })
				} else if !f.passes && (!tr.named() || ask[scenarios.Status](tr, "status").Ready) {
					t.Errorf("the fault lasts, and the finding does not:\n%s", tr.Hkctl(t.Context(), "status").Stdout)
				}
			})
		})
	}
}

// report prints the longest of a fault's trials.
func (f fault) report(b *testing.B, took time.Duration) {
	b.Helper()
	unit := "s-to-finding"
	if f.repair != "" {
		unit = "s-to-repair"
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(took.Seconds(), unit)
	if took > promise {
		b.Errorf("took %s, which is more than %s", took, promise)
	}
}

// BenchmarkFaultsOnSim gives each fault a fresh cluster.
func BenchmarkFaultsOnSim(b *testing.B) {
	for _, f := range table {
		b.Run(f.layer+"/"+f.name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				tr := trial{labtest.Start(b, lab.Options{Machines: lab.Sim}), f, b}
				tr.Apply(base)
				longest = max(longest, tr.run())
			}
			f.report(b, longest)
		})
	}
}

// BenchmarkFaultsOnSystemd has one cluster, which is healed after each fault.
func BenchmarkFaultsOnSystemd(b *testing.B) {
	if err := systemd.Available(); err != nil {
		b.Skipf("systemd machines cannot run here: %v", err)
	}
	_, libexec := scenarios.Installation(b, lab.Systemd)
	l := labtest.Start(b, lab.Options{Machines: lab.Systemd, Libexec: libexec}.WithVariables())
	l.Apply(base)
	for _, f := range table {
		if !f.systemd {
			continue
		}
		b.Run(f.layer+"/"+f.name, func(b *testing.B) {
			var longest time.Duration
			for b.Loop() {
				longest = max(longest, trial{l.For(b), f, b}.runAndHeal())
			}
			f.report(b, longest)
		})
	}
}
