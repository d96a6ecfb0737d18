package sim_test

import (
	"testing"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
)

func TestAThousandMachines(t *testing.T) {
	scenarios.Long(t)
	inBubble(t, lab.Options{}, func(t *testing.T, l *labtest.Lab) {
		l.Apply(clusterFile(3, 997, "network: {private: false, pod_cidr: 10.128.0.0/14}\naddons: {traefik: {enabled: false}}"))
		if ready := readyNodes(l); ready != 1000 {
			t.Errorf("%d nodes are ready", ready)
		}
		t.Logf("%+v", l.API.Stats())
	})
}
