package bootstrap

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

type quiet struct{}

func (quiet) Step(string, ...any)   {}
func (quiet) Detail(string, ...any) {}

// inProject gives a test a job whose servers never answer. lab/scenarios has those that do.
func inProject(t *testing.T, test func(*testing.T, *hetzner.API, Job)) {
	synctest.Test(t, func(t *testing.T) {
		api := hetzner.New(hetzner.Options{Delays: hetzner.Delays{Create: 8 * time.Second}})
		defer api.Close()
		cluster, found := config.Parse("", []byte(`{version: 1, name: prod, control_planes: [
  {name: b, type: cx23, location: fsn1, count: 2}, {name: a, type: cx23, location: fsn1, count: 1}]}`))
		saved, err := NewCluster("prod", "project", "ada")
		images, listErr := api.Client().Image.All(t.Context())
		if cluster == nil || err != nil || listErr != nil {
			t.Fatal(found, err, listErr)
		}
		revision := &hkctlv1.Revision{}
		for _, image := range images {
			revision.Images = append(revision.Images, &hkctlv1.Image{Name: image.Labels["hkctl/os"], Arch: hetznerapi.ArchOf(image.Architecture), Id: image.ID})
		}
		job := Job{
			Saved: saved, Cluster: cluster, Revision: revision, BootTimeout: 5 * time.Minute, Progress: quiet{},
			Hetzner: hetznerapi.New(hetznerapi.Options{Token: api.Token(), Endpoint: hetzner.Endpoint, Transport: api.Transport()}),
			Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			},
		}
		if err := job.Lock(t.Context()); err != nil {
			t.Fatal(err)
		}
		test(t, api, job)
	})
}

func expectFailure(t *testing.T, job Job, text string, from, to time.Duration) {
	t.Helper()
	start := time.Now()
	_, err := job.Run(t.Context())
	if took := time.Since(start); len(finding.In(err)) == 0 || !strings.Contains(err.Error(), text) || took < from || took > to {
		t.Errorf("after %s got %v; want a finding with %q after %s to %s", took, err, text, from, to)
	}
}

func inject(t *testing.T, api *hetzner.API, fault string) {
	t.Helper()
	if _, err := api.Inject(fault); err != nil {
		t.Fatal(err)
	}
}

func TestWaitsAsLongAsItSaysAndMakesEachServerOnceHoweverThePoolsAreOrdered(t *testing.T) {
	inProject(t, func(t *testing.T, api *hetzner.API, job Job) {
		inject(t, api, "create-timeout")
		for range 2 {
			expectFailure(t, job, "prod-a-1 has not answered", job.BootTimeout, job.BootTimeout+30*time.Second)
			slices.Reverse(job.Cluster.ControlPlanes)
		}
		if stats := api.Stats(); stats.ServersCreated != 3 || stats.Requests > 200 {
			t.Errorf("got %+v, want each server once and few requests", stats)
		}
	})
}

func TestStartsAServerThatStaysOff(t *testing.T) {
	for _, fault := range []string{"stays-off", "failed-action"} {
		inProject(t, func(t *testing.T, api *hetzner.API, job Job) {
			inject(t, api, fault)
			expectFailure(t, job, "Hetzner says that it is running", job.BootTimeout, job.BootTimeout+time.Minute)
			if servers := api.Servers(); len(servers) != 3 {
				t.Errorf("after %s the project has %d servers", fault, len(servers))
			}
		})
	}
}

func TestNamesAServerThatLosesPowerWithoutWaitingForTheDeadline(t *testing.T) {
	inProject(t, func(t *testing.T, api *hetzner.API, job Job) {
		time.AfterFunc(30*time.Second, func() { _, _ = api.Inject("power-off", "prod-a-1") })
		expectFailure(t, job, "Hetzner says that it is off", 30*time.Second, 40*time.Second)
	})
}

func TestOperatorNameFitsACertificate(t *testing.T) {
	for user, want := range map[string]string{"Ada": "ada", `CORP\a.b/c`: "corp-a-b-c", "": "admin", "日本": "admin"} {
		if got := operatorName(user); got != want {
			t.Errorf("operatorName(%q) = %q, want %q", user, got, want)
		}
	}
}
