package virtual

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/sim"
)

func retyped(file string, fromAndTo ...string) string {
	return strings.NewReplacer(fromAndTo...).Replace(file)
}

// machines lists each server at Hetzner with its ID, type and state.
func (w world) machines() (lines []string) {
	w.t.Helper()
	servers, err := w.API.Client().Server.All(w.t.Context())
	if err != nil {
		w.t.Fatal(err)
	}
	for _, s := range servers {
		lines = append(lines, fmt.Sprint(s.Name, " ", s.ID, " ", s.ServerType.Name, " ", s.Status))
	}
	slices.Sort(lines)
	return lines
}

// expectResized checks that the same servers run, with their types changed as given.
func (w world) expectResized(before []string, fromAndTo ...string) {
	w.t.Helper()
	w.expect("servers", w.machines(), strings.Split(retyped(strings.Join(before, "\n"), fromAndTo...), "\n")...)
	for _, node := range w.etcd().Kubernetes.AllNodes() {
		if node.Unschedulable || !node.Ready {
			w.t.Errorf("%s is cordoned or not Ready", node.Name)
		}
	}
}

func TestChangeOfTypeResizesEveryServerInPlace(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 2))
		before := w.machines()
		file := retyped(cluster(3, 2), "cx23", "cpx22", "cx33", "cx43")
		w.WriteFile("cluster.yaml", file)
		w.expectText(w.Must("plan"), []string{"type cx23 to cpx22, in place", "type cx33 to cx43, in place"}, []string{"loss"})
		w.throughout("etcd has its quorum", w.hasQuorum, func() { w.Apply(file) })
		w.expectResized(before, "cx23", "cpx22", "cx33", "cx43")
		w.expect("order", w.nodesWith("node-resized"), "prod-cp-2", "prod-cp-3", "prod-cp-1", "prod-general-1", "prod-general-2")
		w.Must("plan", "--exit-code")

		// The disks kept their size, so the way back is open.
		w.Apply(cluster(3, 2))
		w.expectResized(before)
	})
}

func TestResizeAsTheControlPlanesGrowAndShrink(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		first := w.status().Node("prod-cp-1").ServerID
		for _, step := range []struct {
			count int
			to    string
		}{{3, "cpx22"}, {1, "cx43"}} {
			w.Apply(retyped(cluster(step.count, 1), "cx23", step.to), "--allow-delete")
			if now := w.status().Node("prod-cp-1"); now.ServerID != first || now.ServerType != step.to {
				w.t.Fatalf("with %d control planes: %+v", step.count, now)
			}
			w.Must("plan", "--exit-code")
		}
	})
}

func TestSoldOutResizeLeavesTheServerAsItWas(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		before := w.machines()
		w.Fault("sold-out-unlisted", "cx43")
		for _, from := range []string{"cx23", "cx33"} {
			w.WriteFile("cluster.yaml", retyped(cluster(1, 2), from, "cx43"))
			w.expectText(w.fails(1, "sold-out", "apply", "--yes").Message, []string{"stays a " + from, "no cx43"}, nil)
			w.Eventually("the controller answers", func() bool { return w.Hkctl(w.t.Context(), "plan").Status == 0 })
		}
		w.expectResized(before)
		w.fails(1, "sold-out", "apply", "--yes")
		w.expectResized(before)
		w.Apply(retyped(cluster(1, 2), "cx33", "cx43, fallback: [{type: cax21}, {type: cpx32}]"))
		w.expectResized(before, "cx33", "cpx32")
	})
}

func TestPlanSaysWhyATypeNeedsANewServer(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(2, 1))
		for why, change := range map[string][]string{
			"architecture changes from x86 to arm":         {"cx33", "cax21"},
			"disk of 80 GB does not fit the 40 GB of cx23": {"cx33", "cx23"},
			"fewer than three control planes":              {"cx23", "cx43"},
		} {
			w.WriteFile("cluster.yaml", retyped(cluster(2, 1), change...))
			w.expectText(w.Must("plan"), []string{why}, []string{"in place"})
			w.fails(2, "delete-not-allowed", "apply", "--yes")
		}
	})
}

func TestResizeOutlivesItsController(t *testing.T) {
	for _, controlPlanes := range []int{1, 3} {
		for _, action := range []string{"shutdown", "change_type"} {
			for _, sent := range []bool{false, true} {
				t.Run(fmt.Sprint(controlPlanes, action, sent), func(t *testing.T) {
					inWorld(t, func(w world) {
						w.Apply(cluster(controlPlanes, 1))
						before := w.machines()
						var killed atomic.Bool
						w.Sim().SetTap(func(write sim.Write, do func() error) (err error) {
							if write.Request == nil || !strings.HasSuffix(write.Request.URL.Path, action) || killed.Swap(true) {
								return do()
							}
							if sent {
								err = do()
							}
							write.Kill()
							return err
						})
						change := map[int][]string{1: {"cx33", "cx43"}, 3: {"cx23", "cx43"}}[controlPlanes]
						w.Apply(retyped(cluster(controlPlanes, 1), change...))
						if w.expectResized(before, change...); !killed.Load() {
							w.t.Error("no controller was killed")
						}
					})
				})
			}
		}
	}
}

func TestResizeStartsTheServerOnceHetznerAnswersAgain(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1, "rollout: {replace_dead_workers: {enabled: true, after: 1m}}"))
		before := w.machines()
		worker := fmt.Sprint("/servers/", w.status().Node("prod-general-1").ServerID, "/actions/")
		w.Fault("server-error", "always", worker+"change_type")
		w.Fault("server-error", "always", worker+"poweron")
		w.WriteFile("cluster.yaml", retyped(cluster(1, 1, "rollout: {replace_dead_workers: {enabled: true, after: 1m}}"), "cx33", "cx43"))
		done := w.begin("apply", "--yes")
		time.Sleep(20 * time.Minute)
		w.Fault("heal")
		w.expectText((<-done).Stderr, []string{"the node was put back"}, nil)
		w.expectResized(before)
		w.Must("rollout", "resume")
		w.awaitReady()
		w.expectResized(before, "cx33", "cx43")
	})
}

func TestResizeUnderWayIsTakenBackByTheNextFile(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		before := w.machines()
		w.WriteFile("big.yaml", retyped(cluster(1, 2), "cx33", "cx43"))
		done := w.begin("apply", "-f", "big.yaml", "--yes")
		w.Eventually("a worker is drained", func() bool { return len(w.nodesWith("node-draining")) > 0 })
		w.Eventually("the old file is applied", func() bool { return w.Hkctl(w.t.Context(), "apply", "--yes").Status == 0 })
		<-done
		w.expectResized(before)
		w.Must("plan", "--exit-code")
	})
}
