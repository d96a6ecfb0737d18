package virtual

import (
	"strings"
	"testing"
)

// Each of these applies sets off something that a later step of the same apply depends on.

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
