package virtual

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestJournalFloodDelaysNoHealthAndFillsNoDisk(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("journal-flood", "prod-general-1", "150000")
		w.Fault("full-disk", "prod-general-1")
		if took := w.Eventually("the full disk is named", func() bool { _, named := w.status().Find("disk-full"); return named }); took > 5*time.Second {
			w.t.Errorf("health took %s", took)
		}
		w.Eventually("dropped lines are counted", func() bool {
			nodes := decode[struct {
				Nodes []struct {
					Dropped int `json:"journal_dropped"`
				}
			}](w, w.Hkctl(w.t.Context(), "status", "-o", "json").Stdout).Nodes
			return len(nodes) == 2 && nodes[1].Dropped > 0
		})
		var kept int64
		controlPlane, _ := w.API.Server("prod-cp-1")
		err := filepath.WalkDir(w.Sim().StateDir(controlPlane.ID), func(path string, entry fs.DirEntry, _ error) error {
			if info, err := entry.Info(); err == nil && strings.Contains(path, "journals/prod-general-1/") {
				kept += info.Size()
			}
			return nil
		})
		if err != nil || kept == 0 || kept > 5<<20 {
			w.t.Errorf("the controller keeps %d bytes of the journal (error: %v)", kept, err)
		}
	})
}

func TestSoleControllerWithAFullDiskSaysSoAndGoesOn(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Fault("full-disk", "prod-cp-1")
		w.WriteFile("cluster.yaml", cluster(1, 2))
		if f := w.fails(1, "record-unsaved", "apply", "--yes"); !strings.Contains(f.Message, "no space left") {
			w.t.Errorf("got %+v", f)
		}
		w.expectServers("prod-cp-1", "prod-general-1")
		w.Fault("heal", "prod-cp-1")
		w.awaitReady()
		w.Apply(cluster(1, 2))
	})
}

func TestSoleControllerOutlivesItsDatabase(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.Apply(cluster(1, 2))
		w.Fault("corrupt-record", "prod-cp-1")
		w.awaitReady()
		if status := w.status(); status.Revision != 2 || len(status.Nodes) != 3 || len(w.nodesWith("record-damaged")) != 1 {
			w.t.Errorf("got %+v, after %+v", status, w.events())
		}
	})
}

func TestFollowersTakeTheRecordFromKubernetesWhateverTheirDisks(t *testing.T) {
	for _, fault := range [][]string{{"corrupt-record", "all"}, {"full-disk"}} {
		t.Run(fault[0], func(t *testing.T) {
			inWorld(t, func(w world) {
				followers := []string{"prod-cp-2", "prod-cp-3"}
				w.Apply(cluster(3, 0))
				time.Sleep(5 * time.Second)
				for _, name := range followers {
					w.Fault(fault[0], append([]string{name}, fault[1:]...)...)
				}
				w.Must("rollout", "pause")
				w.Fault("stop-controller", "prod-cp-1")
				w.Eventually("a follower is active", func() bool { return w.Hkctl(w.t.Context(), "rollout", "resume").Status == 0 })
				if status := w.status(); !slices.Contains(followers, status.Controller) || len(status.Nodes) != 3 {
					w.t.Errorf("got %+v", status)
				}
			})
		})
	}
}

func TestAcknowledgedChangeOutlivesTheControllerThatTookIt(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 0))
		w.Apply(cluster(3, 0, "controller: {boot_timeout: 7m}"))
		w.Fault("delete-server", w.status().Controller)
		w.Eventually("another controller is active", func() bool { return w.Hkctl(w.t.Context(), "rollout", "resume").Status == 0 })
		if revision := w.status().Revision; revision != 2 {
			w.t.Errorf("the cluster is at revision %d, want 2", revision)
		}
	})
}
