package sim

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/hkctl/hkctl/lab/sim/kubemodel"
)

// change sets lasting faults, and plugs the private interfaces accordingly.
func (g *guest) change(set func(*faultState)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := g.faults
	if set(&g.faults); before.noInterface != g.faults.noInterface || before.noLease != g.faults.noLease {
		g.plugPrivate(len(g.spec.Private))
		g.net.Unplug(g.faults.noInterface)
	}
}

func networkFaults() []fault {
	lasting := func(set func(*faultState)) func(strike) error { return always(func(s strike) { s.change(set) }) }
	return []fault{
		{"no-interface", "", "The private interface is missing", lasting(func(f *faultState) { f.noInterface = true })},
		{"late-interface", "[DURATION]", "The private interface is missing for 10 seconds, or DURATION, of running time", lateInterface},
		{"no-lease", "", "The private interface gets no address by DHCP", lasting(func(f *faultState) { f.noLease = true })},
		{"never-dials", "", "The machine's new connections to a controller get no answer", lasting(func(f *faultState) { f.neverDials = true })},
		{"dns", "", "No name resolves", lasting(func(f *faultState) { f.noDNS = true })},
		{"unreachable-download", "", "k3s's releases cannot be reached", lasting(func(f *faultState) { f.noDownloads = true })},
		{"unreachable-registry", "", "Images cannot be pulled", lasting(func(f *faultState) { f.noRegistry = true })},
		{"partition", "", "All of the machine's traffic is dropped", always(func(s strike) { s.net.Partition(true) })},
		{"private-partition", "", "The machine's private traffic is dropped", always(func(s strike) { s.net.PartitionPrivate(true) })},
	}
}

func lateInterface(s strike) error {
	delay, err := time.ParseDuration(s.arg(0, "10s"))
	if err != nil {
		return err
	}
	s.change(func(f *faultState) { f.noInterface = true })
	s.whenRunning(delay, func(context.Context) { s.change(func(f *faultState) { f.noInterface = false }) })
	return nil
}

func clusterFaults() []fault {
	// A workload is named as its add-on is; `kubectl get deployments` on a control plane lists them.
	breaks := func(fallback string, of func(kubemodel.Faults) map[string]bool) func(strike) error {
		return func(s strike) error {
			cluster, ok := s.k3s.Cluster()
			if !ok {
				return fmt.Errorf("%s is not in a cluster yet", s.name)
			}
			cluster.Break(func(f kubemodel.Faults) { of(f)[s.arg(0, cmp.Or(fallback, s.name))] = true })
			return nil
		}
	}
	crashing := func(f kubemodel.Faults) map[string]bool { return f.Crashing }
	return []fault{
		{"ccm-crash", "", "The CCM of the server's cluster crashes at every start", breaks("hcloud-ccm", crashing)},
		{"addon-crash", "ADDON", "An add-on in the server's cluster crashes at every start", breaks("", crashing)},
		{"bad-image", "ADDON", "An add-on's image does not exist", breaks("", func(f kubemodel.Faults) map[string]bool { return f.BadImage })},
		{"unschedulable", "ADDON", "An add-on fits no node", breaks("", func(f kubemodel.Faults) map[string]bool { return f.Unschedulable })},
		{"stuck-drain", "", "A disruption budget holds a pod on the node", breaks("", func(f kubemodel.Faults) map[string]bool { return f.StuckDrains })},
	}
}
