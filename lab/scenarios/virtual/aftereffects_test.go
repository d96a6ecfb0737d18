package virtual

import (
	"strings"
	"testing"
)

func TestSoleWriterHandsOverTheAgentThatItServes(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(2, 1))
		w.Apply(cluster(2, 1, "os: debian-13"), "--allow-delete")
		w.expectServers("prod-cp-3", "prod-cp-4", "prod-general-2")
	})
}

func TestApplyWaitsForTheTrialThatItsUploadBegins(t *testing.T) {
	inWorld(t, func(w world) {
		file := `version: 1
name: prod
control_planes:
  - {name: arm, type: cax11, location: fsn1}
  - {name: x86, type: cx23, location: fsn1}
`
		w.Apply(file)
		w.WriteFile("cluster.yaml", file+"os: debian-13\n")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectServers("prod-arm-2", "prod-x86-2")
	})
}

const loneControlPlane = `version: 1
name: prod
control_planes:
  - {name: cp, type: cx23, location: fsn1}
`

func TestFirewallForgetsALoadBalancerThatGoes(t *testing.T) {
	inWorld(t, func(w world) {
		file := loneControlPlane + "workers: [{name: general, type: cx23, location: fsn1}]\n" + publicOnly + "\n"
		w.Apply(file)
		w.WriteFile("cluster.yaml", file+"ingress: {load_balancer: {enabled: false}}\n")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectNoChanges()
	})
}

func TestServiceThatLeavesAsLoadBalancersComeIsALoss(t *testing.T) {
	inWorld(t, func(w world) {
		const service = "{apiVersion: v1, kind: Service, metadata: {name: web, namespace: default}, spec: {type: LoadBalancer, ports: [{port: 8080}]}}"
		file := loneControlPlane + "manifests: [{name: web, content: '" + service + "'}]\n"
		w.Apply(file)
		w.WriteFile("cluster.yaml", strings.Replace(file, service, "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: default}}", 1)+
			"workers: [{name: general, type: cx23, location: fsn1}]\n")
		w.fails(2, "delete-not-allowed", "apply", "--yes")
		w.Must("apply", "--yes", "--allow-delete")
		w.expectNoChanges()
	})
}

func TestReleasedFloatingAddressIsNotTakenFromItsNextOwner(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(dbCluster(1, "floating_ip: true"))
		ips, ctx := w.API.Client().FloatingIP, w.t.Context()
		released := w.server("prod-db-1").FloatingIPs[0].String()
		own := w.cloudServer("prod-db-1").PublicNet.FloatingIPs[0]
		w.inConsole(ips.Unassign(ctx, own))
		if _, err := ips.Delete(ctx, own); err != nil {
			w.t.Fatal(err)
		}
		made := w.usersFloatingIP("fsn1")
		if made.IP.String() != released {
			w.t.Fatalf("want %s handed out again, got %s", released, made.IP)
		}
		w.Must("apply", "--yes")
		if theirs, _, err := ips.GetByID(ctx, made.ID); err != nil || theirs.Server != nil || len(theirs.Labels) > 0 {
			w.t.Errorf("hkctl took %+v: %v", theirs, err)
		}
		w.expectNoChanges()
	})
}
