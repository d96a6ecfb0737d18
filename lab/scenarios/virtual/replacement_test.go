package virtual

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const volumeAndAddress = dataVolume + ", floating_ip: true"

func TestNodeThatAShrinkKeepsWaitsForItsReplacement(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(dbCluster(2, volumeAndAddress))
		before := w.fill("prod-db-1")
		w.Fault("sold-out-unlisted", "cx33")
		w.WriteFile("cluster.yaml", dbCluster(1, volumeAndAddress+", os: debian-13"))
		w.fails(1, "sold-out", "apply", "--yes", "--allow-delete")
		time.Sleep(5 * time.Minute)
		w.expectBelongings("prod-db-1", before)

		w.Fault("heal")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectServers("prod-cp-1", "prod-db-3")
		w.expectBelongings("prod-db-3", before)
	})
}

func TestCancelledReplacementBuysNothingAndIsReported(t *testing.T) {
	giveUp, goOn := []string{"apply", "--yes", "--allow-delete"}, []string{"node", "replace", "prod-db-1", "--yes"}
	for name, c := range map[string]struct {
		pool    string
		volumes int
		fix     []string
		left    string
	}{
		"one that waits for volumes is deleted": {volumeAndAddress, 1, giveUp, "prod-db-1"},
		"one that waits for volumes goes on":    {volumeAndAddress, 1, goOn, "prod-db-2"},
		"one that has joined is deleted":        {"floating_ip: true", 0, giveUp, "prod-db-1"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w world) {
				w.Apply(dbCluster(1, c.pool, "rollout: {drain_timeout: 30s}"))
				before := w.belongingsOf("prod-db-1")
				w.Fault("stuck-drain", "prod-db-1")
				w.fails(1, "drain-blocked", goOn...)
				w.Must("rollout", "cancel")
				time.Sleep(time.Minute)
				w.expectMentions(w.fails(1, "rollout-cancelled", "doctor").Message, "no place for prod-db-2")
				w.expectCounts(c.volumes, 1)

				w.Fault("heal", "prod-db-1")
				w.Must(c.fix...)
				w.awaitReady()
				w.expectServers("prod-cp-1", c.left)
				w.expectBelongings(c.left, before)
				w.expectCounts(c.volumes, 1)
			})
		})
	}
}

func TestCancelledReplacementOfAControlPlaneAddsNoMember(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(3, 1, "rollout: {drain_timeout: 30s}"))
		w.Fault("stuck-drain", "prod-cp-2")
		w.fails(1, "drain-blocked", "node", "replace", "prod-cp-2", "--yes")
		w.Must("rollout", "cancel")
		time.Sleep(5 * time.Minute)
		w.awaitReady()
		w.expectServers("prod-cp-1", "prod-cp-2", "prod-cp-3", "prod-general-1")
		w.Must("plan", "--exit-code")
	})
}

func TestNodeIsNotDeletedToMakeRoomForWhatIsSoldOut(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(dbCluster(3, volumeAndAddress+", fallback: [{location: nbg1}]", "network: {pod_cidr: 10.42.0.0/22}"))
		before := w.fill("prod-db-1")
		w.Fault("sold-out", "cx33", "fsn1")
		refusal := w.fails(1, "sold-out", "node", "replace", "prod-db-1", "--yes")
		w.expectMentions(refusal.Fix, "a type that can be ordered in fsn1")
		w.expectBelongings("prod-db-1", before)

		w.Fault("heal")
		time.Sleep(time.Minute)
		w.Must("node", "replace", "prod-db-1", "--yes")
		w.expectBelongings("prod-db-4", before)
	})
}

func TestPlanSaysThatADeletedAddressIsNotTakenOver(t *testing.T) {
	inWorld(t, func(w world) {
		file := strings.Replace(dbCluster(1, volumeAndAddress), "fsn1}]", "fsn1, count: 3}]", 1)
		w.Apply(file)
		time.Sleep(time.Minute)
		floating, primary := w.cloudServer("prod-db-1").PublicNet.FloatingIPs[0], w.primaryIP(w.cloudServer("prod-cp-3").PublicNet.IPv4.IP.String())
		address, volume := w.belongingsOf("prod-db-1").address, w.cloudServer("prod-db-1").Volumes[0]
		w.deleteInConsole("prod-db-1")
		w.deleteInConsole("prod-cp-3")
		_, err := w.API.Client().FloatingIP.Delete(w.t.Context(), floating)
		w.inConsole(nil, nil, err)
		_, err = w.API.Client().Volume.Delete(w.t.Context(), volume)
		w.inConsole(nil, nil, err)
		_, err = w.API.Client().PrimaryIP.Delete(w.t.Context(), primary)
		w.inConsole(nil, nil, err)
		time.Sleep(time.Minute)
		w.expectMentions(w.planOf(file), "its floating IP "+address+" no longer exists", "cannot have the public address "+primary.IP.String(),
			fmt.Sprintf("its volume data (%d) no longer exists", volume.ID))
	})
}
