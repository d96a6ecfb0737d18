package agent_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/hkctl/hkctl/agent/agenttest"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

func TestWaitsForItsJoinFileAndForTheClaim(t *testing.T) {
	inWorld(t, func(w *world) {
		w.RemoveAll(layout.JoinPath)
		w.serve(privateController, status.Error(codes.Unavailable, "not claimed yet"))
		w.Boot()
		time.Sleep(2 * time.Second)
		_, err := os.Stat(filepath.Join(w.stateDir, "key.pem"))
		w.check("an image gets no key", err != nil)
		w.writeJoin(w.controller.Join(privateController))
		time.Sleep(2 * time.Second)
		w.serve(privateController, nil)
		w.within(300*time.Millisecond, "it connects", w.connected)
	})
}

func TestReturnsWithinSecondsOfALongOutage(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.stop(privateController)
		time.Sleep(time.Hour)
		w.locked(func() { w.check("it has backed off", len(w.dials) < 2*3600/3) })
		w.serve(privateController, nil)
		w.within(5*time.Second, "it reconnects", w.connected)
		w.check("it enrolled once", w.controller.Seen().Enrolments == 1)
	})
}

func TestFallsBackToThePublicAddress(t *testing.T) {
	inWorld(t, func(w *world) {
		w.blackhole(privateController)
		w.serve(publicController, nil)
		w.Boot()
		w.within(2*time.Second, "it connects", w.connected)
		w.locked(func() { w.check("private came first", w.dials[0] == privateController) })
	})
}

func TestFollowsARedirect(t *testing.T) {
	inWorld(t, func(w *world) {
		const active = "10.0.0.9:7443"
		redirect, err := status.New(codes.Unavailable, "passive").WithDetails(&pb.Redirect{Addresses: []string{active}})
		w.must(err)
		w.serve(privateController, redirect.Err())
		w.serve(active, nil)
		w.Boot()
		w.within(100*time.Millisecond, "it enrols at the active one", w.connected)
		w.restartAgent()
		w.check("it finds the active one again", w.connected() && w.controller.Seen().Sessions == 2)
		w.locked(func() { w.check("it tried no other", !slices.Contains(w.dials, publicController)) })
	})
}

func TestRefusesAnotherClustersController(t *testing.T) {
	inWorld(t, func(w *world) {
		w.writeJoin(agenttest.New().Join(privateController))
		w.Boot()
		time.Sleep(time.Minute)
		w.check("it never sent its token", w.controller.Seen().Enrolments == 0)
	})
}

func TestRenewsAtHalfLifeWhateverTheClockSays(t *testing.T) {
	for _, skew := range []time.Duration{0, -400 * 24 * time.Hour, 400 * 24 * time.Hour} {
		inWorld(t, func(w *world) {
			w.controller.SetLifetime(20 * time.Minute)
			w.SetClockSkew(skew)
			w.converged()
			time.Sleep(9 * time.Minute)
			w.check("no early renewal", w.controller.Seen().Renewals == 0)
			time.Sleep(2 * time.Minute)
			w.check("one renewal, in one session", w.controller.Seen().Renewals == 1 && w.controller.Seen().Sessions == 1)
			w.check("the clock is reported", (time.Until(w.health().GetClock().AsTime())-skew).Abs() < 30*time.Second)
			w.reboot()
			time.Sleep(time.Minute)
			w.check("a wrong clock costs one renewal at most", w.controller.Seen().Renewals <= 2)
		})
	}
}

func TestReturnsAfterItsCertificateExpired(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged()
		w.Shutdown()
		time.Sleep(90 * 24 * time.Hour)
		w.RemoveAll(layout.JoinPath)
		w.reboot()
		w.check("it renewed", w.controller.Seen().Renewals == 1 && w.controller.Seen().Enrolments == 1)
	})
}

func TestIgnoresAnOlderState(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converged(func(d *pb.DesiredState) { d.Generation = 10 })
		w.controller.Edit(func(d *pb.DesiredState) { d.Generation, d.Files = 9, nil })
		time.Sleep(5 * time.Second)
		w.check("the newer one holds", w.health().GetHeldDigest() == "digest-10" && w.Exists(layout.K3sConfig))
	})
}

func TestACorruptDatabaseCostsNeitherIdentityNorContactNorHistory(t *testing.T) {
	inWorld(t, func(w *world) {
		const moved = "10.0.0.9:7443"
		w.converged(hook("once", pb.Stage_STAGE_BEFORE_UNITS), func(d *pb.DesiredState) { d.Controllers = []string{moved} })
		w.Shutdown()
		w.stop(privateController)
		w.serve(moved, nil)
		w.must(os.WriteFile(filepath.Join(w.stateDir, "agent.db"), slices.Repeat([]byte("junk"), 9000), 0o600))
		w.reboot()
		w.check("it says so", w.event("database could not be used") != nil)
		w.check("it is the same node", w.controller.Seen().Enrolments == 1)
		w.check("the hook ran once", w.ran("/bin/sh") == 1)
		w.check("k3s was left alone", w.active(k3sUnit) && w.Starts(k3sUnit) == 1)
	})
}

func TestConvergesFromItsStoredStateWithNoController(t *testing.T) {
	inWorld(t, func(w *world) {
		desired := &pb.DesiredState{}
		server(desired)
		w.must(agenttest.StoreDesired(w.stateDir, desired))
		w.RemoveAll(layout.JoinPath)
		w.Boot()
		w.within(time.Second, "k3s runs", func() bool { return w.active(k3sUnit) })
	})
}
