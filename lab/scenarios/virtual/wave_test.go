package virtual

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/cli"
	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
	"github.com/hkctl/hkctl/lab/scenarios"
)

var errKilled = errors.New("killed")

// mortal is the network of one run of hkctl. It kills that at a step: just before or just after
// a write to Hetzner, or at a write to a server.
type mortal struct {
	world
	life  context.Context
	kill  context.CancelFunc
	steps *atomic.Int64
}

func (m mortal) step() error {
	if m.steps.Add(-1) == 0 {
		m.kill()
	}
	if m.life.Err() != nil {
		return errKilled
	}
	return nil
}

func (m mortal) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet && m.life.Err() == nil {
		return m.Transport().RoundTrip(request)
	}
	if err := m.step(); err != nil {
		return nil, err
	}
	reply, err := m.Transport().RoundTrip(request)
	if err == nil && m.step() != nil {
		return nil, errors.Join(errKilled, reply.Body.Close())
	}
	return reply, err
}

type mortalConn struct {
	net.Conn
	of mortal
}

func (c mortalConn) Write(data []byte) (int, error) {
	if err := c.of.step(); err != nil {
		// As for a killed process. Until gRPC reads the end, it retries without a pause, and virtual time stands still.
		return 0, errors.Join(err, c.Close())
	}
	return c.Conn.Write(data)
}

// killedAt runs hkctl up to a step, from 1. It reports whether that came before a controller had the cluster.
func (w world) killedAt(step int, args ...string) (early bool) {
	m := mortal{world: w, steps: new(atomic.Int64)}
	m.life, m.kill = context.WithCancel(w.t.Context())
	defer m.kill()
	m.steps.Store(int64(step))
	cli.Main(m.life, cli.Environment{
		Args: append(args, "--yes"), Stdout: io.Discard, Stderr: io.Discard, Dir: w.Dir, Transport: m,
		LookupEnv: func(name string) (string, bool) { return w.Getenv(name), w.Getenv(name) != "" },
		Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := w.Dial(ctx, network, address)
			if err != nil {
				return nil, err
			}
			return mortalConn{conn, m}, nil
		},
	})
	return m.life.Err() != nil && w.Hkctl(w.t.Context(), "events").Status != 0
}

// expectOneWave checks that no server was made twice or left over, that each has one key, and that etcd has these members.
func (w world) expectOneWave(created int64, servers ...string) {
	w.t.Helper()
	w.expectServers(servers...)
	enrolled := w.nodesWith("enrolled")
	w.expect("enrolments", slices.Sorted(slices.Values(enrolled)), servers...)
	if got := int64(w.API.Stats().ServersCreated); got != created {
		w.t.Errorf("%d servers were created, want %d", got, created)
	}
	if trespasses := w.Watch.WritesToStrangers(); len(trespasses) > 0 {
		w.t.Errorf("invariant 8: %v", trespasses)
	}
	w.expectNoChanges()
}

func inWaveWorld(t *testing.T, scenario func(w world)) {
	inLab(t, lab.Options{Delays: lab.Delays{Create: 3 * time.Second, Boot: 3 * time.Second}}, scenario)
}

// atEveryStep runs a scenario for each step up to the last, which must come after the claim. Every seventh will do for a short run.
func atEveryStep(t *testing.T, last int, scenario func(w world, step int) (early bool)) {
	for step := 1; step <= last; step++ {
		if os.Getenv("HKCTL_TEST_LONG") == "" && (last-step)%7 != 0 {
			continue
		}
		t.Run(fmt.Sprint(step), func(t *testing.T) {
			inWaveWorld(t, func(w world) {
				if early := scenario(w, step); early && step == last {
					w.t.Errorf("step %d comes before the claim, so later ones need testing too", step)
				}
			})
		})
	}
}

func TestFirstApplyKilledAtEveryStep(t *testing.T) {
	for name, c := range map[string]struct {
		file    string
		last    int
		servers []string
	}{
		"public":  {cluster(1, 2, labtest.OnlyCCM), 34, []string{"prod-cp-1", "prod-general-1", "prod-general-2"}},
		"private": {behindNAT(1, "{type: cx23}", labtest.OnlyCCM), 54, []string{"prod-cp-1", "prod-general-1", "prod-nat-1"}},
	} {
		t.Run(name, func(t *testing.T) {
			atEveryStep(t, c.last, func(w world, step int) bool {
				w.WriteFile("cluster.yaml", c.file)
				early := w.killedAt(step, "apply")
				w.Must("apply", "--yes")
				w.expectOneWave(3, c.servers...)
				w.expectMembers("prod-cp-1")
				return early
			})
		})
	}
}

func TestRestoreOntoNewServersKilledAtEveryStep(t *testing.T) {
	atEveryStep(t, 34, func(w world, step int) bool {
		w.Apply(cluster(1, 1, labtest.OnlyCCM))
		w.keepConfigMap("kept")
		backup := w.backUpToFile()
		w.Must("destroy", "--yes")
		early := w.killedAt(step, "restore", backup)
		w.restored(backup)
		w.expectOneWave(4, "prod-cp-2", "prod-general-2")
		w.expectConfigMap("kept", true)
		return early
	})
}

func TestRestoreOntoNewServersTakesOneBoot(t *testing.T) {
	for name, lose := range map[string]func(world){
		"everything":         func(w world) { w.Must("destroy", "--yes") },
		"the control planes": func(w world) { w.faultOn("delete-server", "prod-cp-1", "prod-cp-2", "prod-cp-3") },
	} {
		t.Run(name, func(t *testing.T) {
			delays := labtest.HetznerLike()
			inLab(t, lab.Options{Delays: delays}, func(w world) {
				w.Apply(cluster(3, 1, labtest.OnlyCCM))
				backup := w.backUpToFile()
				lose(w)
				began := time.Now()
				w.expectSaid(w.restored(backup), "are ordered together")
				if took := time.Since(began); took >= 2*(delays.Create+delays.Boot) {
					w.t.Errorf("the restore took %s, which is two boots\n%s", took, w.Must("events"))
				}
				w.expect("etcd members", slices.Sorted(slices.Values(w.newestEtcd().Members)), "prod-cp-4", "prod-cp-5", "prod-cp-6")
				w.expectNoChanges()
			})
		})
	}
}

// silentFirstServer begins a first apply whose first server stays out of hkctl's reach, and returns its report.
func (w world) silentFirstServer(file string) scenarios.Report {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	done := w.begin("apply", "--yes", "--boot-timeout", "20s", "-o", "json")
	w.Eventually("the first server exists", func() bool { _, exists := w.API.Server("prod-cp-1"); return exists })
	time.Sleep(4 * time.Second)
	w.Fault("partition", "prod-cp-1")
	report := decode[scenarios.Report](w, (<-done).Stdout)
	if _, found := report.Find("first-server-silent"); !found {
		w.t.Fatalf("the apply ended with %+v", report)
	}
	return report
}

func TestWaveOfASilentFirstServerIsNamedAndDestroyedFromAnotherLaptop(t *testing.T) {
	inWaveWorld(t, func(w world) {
		left, _ := w.silentFirstServer(cluster(1, 2)).Find("apply-unfinished")
		w.mentions(left, "3 servers, at ", "a month", "prod-general-1", "prod-general-2")
		other := w.elsewhere("")
		other.WriteFile("cluster.yaml", cluster(1, 2))
		other.refusesWithNoWrite("credentials-missing", "apply", "--yes")
		other.Must("destroy", "--yes")
		w.expectServers()
	})
}

func TestRerunReplacesALostFirstServer(t *testing.T) {
	for name, c := range map[string]struct {
		more    string
		created int64
	}{
		"a public address, which changes": {"", 6},
		"a chosen private address":        {"firewall: {controller_sources: [127.0.0.0/8]}", 4},
	} {
		t.Run(name, func(t *testing.T) {
			inWaveWorld(t, func(w world) {
				file := cluster(1, 2, labtest.OnlyCCM, c.more)
				w.silentFirstServer(file)
				w.deleteInConsole("prod-cp-1")
				w.strangersServer() // It takes the public address.
				w.Apply(file)
				w.deleteInConsole(w.strangersName())
				w.expectOneWave(c.created+1, "prod-cp-1", "prod-general-1", "prod-general-2")
			})
		})
	}
}

func (w world) strangersName() string {
	for _, server := range w.API.Servers() {
		if !strings.HasPrefix(server.Name, "prod-") {
			return server.Name
		}
	}
	return ""
}

// orderAndLeave interrupts a first apply once it has ordered so many servers.
func (w world) orderAndLeave(file string, servers int) {
	w.t.Helper()
	w.WriteFile("cluster.yaml", file)
	done := make(chan struct{})
	ctx, cancel := context.WithCancel(w.t.Context())
	defer func() { cancel(); <-done }()
	go func() { w.Hkctl(ctx, "apply", "--yes"); close(done) }()
	w.Eventually("the wave exists", func() bool { return len(w.API.Servers()) == servers })
}

func TestRerunMendsAFirstServerThatWasStartedWithoutItsNetwork(t *testing.T) {
	inWaveWorld(t, func(w world) {
		w.WriteFile("cluster.yaml", behindNAT(1, "{type: cx23}", labtest.OnlyCCM))
		for step := 1; len(w.API.Servers()) == 0; step++ {
			w.killedAt(step, "apply")
		}
		time.Sleep(5 * time.Second)
		w.Fault("power-on", "prod-cp-1")
		if first := w.cloudServer("prod-cp-1"); len(first.PrivateNet) > 0 {
			w.t.Fatalf("the first server has a network already: %v", first.PrivateNet)
		}
		w.Must("apply", "--yes")
		w.expectOneWave(3, "prod-cp-1", "prod-general-1", "prod-nat-1")
	})
}

func TestRerunAfterTheTimeToEnrolIsOver(t *testing.T) {
	if os.Getenv("HKCTL_TEST_LONG") == "" {
		t.Skip("two agents dial for an hour; run it with make test-long")
	}
	inWaveWorld(t, func(w world) {
		w.orderAndLeave(cluster(1, 1, labtest.OnlyCCM), 2)
		time.Sleep(61 * time.Minute)
		w.Must("apply", "--yes")
		w.expectOneWave(2, "prod-cp-1", "prod-general-1")
	})
}

func TestRerunWithAnotherFileGivesBackWhatItNoLongerAsksFor(t *testing.T) {
	inWaveWorld(t, func(w world) {
		const batch = "  - {name: batch, type: %s, location: fsn1, count: 1}"
		w.orderAndLeave(cluster(1, 2, fmt.Sprintf(batch, "cx23"), labtest.OnlyCCM), 4)
		w.Apply(cluster(1, 1, fmt.Sprintf(batch, "cx43"), labtest.OnlyCCM))
		w.expectOneWave(5, "prod-batch-1", "prod-cp-1", "prod-general-1")
		w.expect("given back", slices.Sorted(slices.Values(w.nodesWith("server-given-back"))), "prod-batch-1", "prod-general-2")
	})
}

// The copy knows nothing of the claim, and the workers that it finds look like its own wave.
func TestStaleCredentialsFoundNoSecondCluster(t *testing.T) {
	inWaveWorld(t, func(w world) {
		file := cluster(1, 2, labtest.OnlyCCM)
		w.orderAndLeave(file, 3)
		other := w.elsewhere("")
		other.WriteFile("cluster.yaml", file)
		if err := os.CopyFS(other.home(), os.DirFS(w.home())); err != nil {
			w.t.Fatal(err)
		}
		w.Must("apply", "--yes")
		w.deleteInConsole("prod-cp-1")
		w.mentions(other.fails(1, "first-apply-changed", "apply", "--yes"), "may hold its data")
		w.expectServers("prod-general-1", "prod-general-2")
	})
}

func TestWaveLeavesWhatAQuotaRefusesToTheController(t *testing.T) {
	inWaveWorld(t, func(w world) {
		w.Fault("quota", "4")
		w.WriteFile("cluster.yaml", cluster(3, 3, labtest.OnlyCCM))
		w.fails(1, "quota-exceeded", "apply", "--yes")
		w.cloudServer("prod-cp-3") // Control planes come first.
		w.Fault("quota", "6")
		w.Must("apply", "--yes")
		w.expectOneWave(6, "prod-cp-1", "prod-cp-2", "prod-cp-3", "prod-general-1", "prod-general-2", "prod-general-3")
	})
}

func TestWaveMovesToThePrivateNetwork(t *testing.T) {
	inWaveWorld(t, func(w world) {
		w.Apply(cluster(1, 1, labtest.OnlyCCM))
		private := w.cloudServer("prod-cp-1").PrivateNet[0].IP.String()
		if journal := w.Must("logs", "prod-general-1", "--unit", "hk-agent"); !strings.Contains(journal, "controller="+private+":7443") {
			w.t.Errorf("the agent did not connect to %s:\n%s", private, journal)
		}
	})
}

func TestRerunRefusesWhatTheNetworkOrTheFirstServerCannotFollow(t *testing.T) {
	inWaveWorld(t, func(w world) {
		file := cluster(1, 1, labtest.OnlyCCM)
		w.orderAndLeave(file, 2)
		for edited, cause := range map[string]string{
			file + "network: {private: false}":                                   "network.private",
			file + "network: {cidr: 10.9.0.0/16}":                                "10.0.0.0/16",
			strings.Replace(file, "name: cp", "name: main", 1):                   "prod-main-1",
			file + "os: debian-13":                                               `prod-cp-1 with the image "microos"`,
			strings.Replace(file, "count: 1", "count: 1, public_ipv6: false", 1): "public_ipv6",
		} {
			w.WriteFile("cluster.yaml", edited)
			w.refusesWithNoWrite("first-apply-changed", "apply", "--yes")
			w.expectSaid(w.Hkctl(w.t.Context(), "plan").Stderr, cause, "prod-cp-1, prod-general-1")
		}
		time.Sleep(10 * time.Second)
		w.deleteInConsole("prod-cp-1")
		w.Apply(file + "os: debian-13")
		w.expectOneWave(4, "prod-cp-1", "prod-general-1")
	})
}

func TestPlanOfARerunNamesWhatIsAlreadyBilled(t *testing.T) {
	inWaveWorld(t, func(w world) {
		w.orderAndLeave(cluster(1, 2, labtest.OnlyCCM), 3)
		w.WriteFile("cluster.yaml", cluster(1, 1, labtest.OnlyCCM))
		result := w.Hkctl(w.t.Context(), "plan")
		w.expectSaid(result.Stderr+result.Stdout, "already ordered 3 servers", "location of prod-general-2", "18.50 EUR now, 11.50 EUR after")
	})
}

func TestRerunReportsAFirstNATServerOfAnotherType(t *testing.T) {
	inWaveWorld(t, func(w world) {
		w.orderAndLeave(behindNAT(1, "{type: cx23}", labtest.OnlyCCM), 3)
		w.WriteFile("cluster.yaml", behindNAT(1, "{type: cx33}", labtest.OnlyCCM))
		w.mentions(w.fails(1, "first-server-differs", "apply", "--yes"), "prod-nat-1")
	})
}
