package addons

import (
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

const untolerated = "0/2 nodes are available: 2 node(s) had untolerated taint {dedicated: web}"

// KH 429 and KH 469, among others.
func TestFaultOfARunningAddonIsNamedWithinSeconds(t *testing.T) {
	for name, test := range map[string]struct {
		pod      kube.Pod
		kind     finding.Kind
		blocking bool
		says     []string
	}{
		"unschedulable": {kube.Pod{Reason: kube.PodUnschedulable, Message: untolerated}, finding.AddonUnschedulable, true, []string{"traefik/traefik-abc", untolerated}},
		"bad image": {
			kube.Pod{Reason: kube.PodImagePull, Image: "traefik:v99", Message: "ErrImagePull: docker.io/library/traefik:v99: not found"},
			finding.AddonImageInvalid, true, []string{"traefik:v99"},
		},
		"blocked registry": {
			kube.Pod{Reason: kube.PodImagePull, Node: "prod-general-1", Image: "registry.k8s.io/pause:3", Message: "ErrImagePull: 403 Forbidden"},
			finding.AddonRegistryUnreachable, false, []string{"node prod-general-1", "from registry.k8s.io", "403 Forbidden"},
		},
		"crash": {
			kube.Pod{Reason: kube.PodCrashing, Container: "proxy", ExitCode: 2, Restarts: 1, Log: []string{"unknown flag --typo", "token=" + hetznerToken}},
			finding.AddonCrashing, false, []string{"container proxy", "status 2", "unknown flag --typo", "token=[redacted]"},
		},
		"someone else's token": {
			kube.Pod{Reason: kube.PodCrashing, Log: []string{"unable to authenticate"}}, finding.AddonCrashing, false, nil,
		},
		"missing Secret": {kube.Pod{Reason: kube.PodMisconfigured, Message: `secret "tls" not found`}, finding.AddonMisconfigured, false, []string{`secret "tls"`}},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.converge()
				w.pass(time.Second)
				test.pod.Created = time.Now()
				w.change(func() { w.pods["traefik"] = test.pod })
				if found := w.expectError(6*time.Second, test.kind, test.says...); found.GetBlocking() != test.blocking {
					w.Errorf("blocking is %t", found.GetBlocking())
				}
				w.change(func() { clear(w.pods) })
				w.expectReadyWithin(dwell + time.Second)
			})
		})
	}
}

// KO 1588: the CCM crash-looped on its token while status said that all was healthy.
func TestRefusedTokenIsTheOnlyFinding(t *testing.T) {
	inWorld(t, func(w *world) {
		const line = `F1225 Cloud provider could not be initialized: hcloud/newCloud: unable to authenticate (unauthorized)`
		w.setNodes(0)
		w.pods["hcloud-ccm"] = kube.Pod{Reason: kube.PodCrashing, Log: []string{"starting", line}}
		w.apply()
		w.expectError(0, finding.AddonTokenRefused, "kube-system/hcloud-ccm-abc", line, "HCLOUD_TOKEN")
		w.pass(time.Hour)
		w.expectError(0, finding.AddonTokenRefused)
	})
}

func TestPodThatIsReadyBetweenCrashesStaysNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converge()
		for round := range 6 {
			w.change(func() { w.pods["hcloud-ccm"] = kube.Pod{Reason: kube.PodCrashing, Restarts: round} })
			w.pass(10 * time.Second)
			w.change(func() { clear(w.pods) })
			w.pass(time.Second)
			w.expectError(0, finding.AddonCrashing)
		}
		if !w.expectError(0, finding.AddonCrashing).GetBlocking() {
			w.Error("apply would wait on")
		}
	})
}

func TestBootingClusterRaisesNoError(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setNodes(1)
		w.pods["traefik"] = kube.Pod{Reason: kube.PodUnschedulable, Message: untolerated}
		w.pods["hcloud-csi"] = kube.Pod{Reason: kube.PodCrashing, Restarts: 3, Log: []string{"no such host"}}
		w.apply()
		w.expectNoErrorFor(5 * time.Minute)
		w.setNodes(2)
		w.expectNoErrorFor(12 * time.Second)
		w.change(func() { delete(w.pods, "hcloud-csi") })
		w.expectError(5*time.Second, finding.AddonUnschedulable)
	})
}

func TestUnschedulableIsOnlyAWarningWhileANodeMayCome(t *testing.T) {
	for name, excuse := range map[string]func(*world){
		"autoscaler": func(w *world) { w.autoscale() },
		"drain":      func(w *world) { w.change(func() { w.nodes[1].Unschedulable = true }); w.nodesChanged.Notify() },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				excuse(w)
				w.converge()
				w.change(func() { w.pods["traefik"] = kube.Pod{Reason: kube.PodUnschedulable, Message: untolerated} })
				w.expectNoErrorFor(deadline - time.Minute)
				if !w.workflow.Status().Findings.Has(finding.AddonUnschedulable) {
					w.Error("no warning")
				}
				w.pass(2 * time.Minute)
				w.expectError(0, finding.AddonUnschedulable)
			})
		})
	}
}

func TestAddonWhosePodsFitNowhereHasOneFinding(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converge()
		w.pass(time.Second)
		w.change(func() {
			// One from before the last node came is only a warning at first.
			w.pods["traefik"] = kube.Pod{Reason: kube.PodUnschedulable, Message: untolerated}
			w.pods["traefik-helper"] = kube.Pod{Reason: kube.PodUnschedulable, Message: untolerated, Created: time.Now()}
		})
		w.expectError(6*time.Second, finding.AddonUnschedulable, "traefik/traefik-abc", "traefik/traefik-helper-abc")
	})
}

func TestPodThatWaitsForItsVolumeIsNoError(t *testing.T) {
	inWorld(t, func(w *world) {
		w.spec.Charts = []spec.Chart{{Name: "db"}}
		w.pods["db"] = kube.Pod{Reason: kube.PodUnschedulable, Message: "pod has unbound immediate PersistentVolumeClaims"}
		w.apply()
		w.expectNoErrorFor(deadline - time.Minute)
		w.expectError(2*time.Minute, finding.AddonUnschedulable)
	})
}

func TestPodThatHoldsUpAHookIsNamedAndAFixInterruptsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hooks["traefik"] = make(chan struct{})
		w.pods["traefik"] = kube.Pod{Reason: kube.PodImagePull, Image: "Bad", Message: "InvalidImageName"}
		w.apply()
		w.expectError(3*time.Second, finding.AddonImageInvalid)
		w.change(func() { clear(w.hooks); clear(w.pods) })
		w.spec.Addons[spec.AddonTraefik] = spec.Addon{Values: spec.Values{"image": "good"}}
		w.apply()
		w.expectReadyWithin(0)
	})
}

func TestUnexplainedWaitEnds(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pods["traefik"] = kube.Pod{Reason: kube.PodStarting, Message: "Readiness probe failed"}
		w.apply()
		w.expectNoErrorFor(deadline - time.Second)
		if !w.expectError(2*time.Second, finding.AddonNotReady, "Readiness probe failed").GetBlocking() {
			w.Error("apply would wait on")
		}
	})
}

func TestDaemonSetIsExcusedFromNodesThatAreDown(t *testing.T) {
	for kind, wantReady := range map[string]bool{"DaemonSet": true, "Deployment": false} {
		var v verdict
		new(observer).judgeWorkload(&v, kube.Workload{Object: kube.Object{Kind: kind}, Desired: 3, Ready: 2, OnDownNodes: 1})
		if ready := len(v.waiting) == 0; ready != wantReady || len(v.findings) > 0 {
			t.Errorf("%s: got %+v", kind, v)
		}
	}
}

func TestMissingDNSIsNoFaultWhileTheClusterBoots(t *testing.T) {
	inWorld(t, func(w *world) {
		w.change(func() { w.missing["coredns"] = true })
		w.setNodes(0)
		w.apply()
		if w.pass(5 * time.Minute); w.workflow.Status().Findings.Has(finding.AddonNotDeployed) {
			t.Fatal("k3s was blamed before any node had started")
		}
		w.setNodes(2)
		if w.pass(bootGrace + 2*slowPoll); !w.workflow.Status().Findings.Has(finding.AddonNotDeployed) {
			t.Errorf("got %+v", w.workflow.Status())
		}
	})
}
