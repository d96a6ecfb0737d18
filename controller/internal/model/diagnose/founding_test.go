package diagnose_test

import (
	"testing"
	"time"

	ct "github.com/hkctl/hkctl/controller/internal/adapter/clusterstate/clustertest"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/signature"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestFounderWhoseEtcdHangsIsFoundedAgainUnlessItEverHeldTheCluster(t *testing.T) {
	waiting, _ := signature.Match([]byte(`level=info msg="Failed to test etcd connection: failed to get etcd status"`))
	for name, c := range map[string]struct {
		founded bool
		lasted  time.Duration
		want    bool
	}{
		"it hangs":             {false, 2 * time.Minute, true},
		"it has only begun":    {false, 20 * time.Second, false},
		"it has had a cluster": {true, time.Hour, false},
	} {
		s := ct.New(t, 1, 0, k3sStuck(ct.CP1), ct.APIDown)
		if s.Founding = (&hkctlv1.Founding{Founder: ct.CP1}); c.founded {
			s.Founding.KubeSystemUid = "uid"
		}
		agent := s.Seen.Agents[ct.CP1]
		agent.Health.HasEtcdData, agent.Signs = true, map[signature.ID]observed.Sign{waiting: {First: s.Now.Add(-c.lasted), Last: s.Now}}
		s.Seen.Agents[ct.CP1] = agent
		if got := s.World().Evidence().FounderCutShort(); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
