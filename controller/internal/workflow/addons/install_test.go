package addons

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// KH 1880: start-up taints outlasted a fixed wait.
func TestWaitsInDependencyOrderAndNamesWhatBlocks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setNodes(0)
		w.spec.Network.CNI = spec.Cilium
		w.spec.Addons[spec.AddonRancher] = spec.Addon{Enabled: spec.On}
		w.pods["cilium"], w.pods["cert-manager"] = kube.Pod{Reason: kube.PodStarting}, kube.Pod{Reason: kube.PodStarting}
		w.apply()
		w.expectWrites("install cilium", "install hcloud-ccm")
		w.expectNoErrorFor(8 * time.Minute)
		w.expectWaitingFor("traefik: waiting for cilium")
		w.expectWaitingFor("cilium: cilium has 0 of 1 pods ready")

		w.change(func() { delete(w.pods, "cilium") })
		w.pass(300 * time.Millisecond)
		w.expectWrites("install cert-manager", "install hcloud-csi", "install metrics-server", "install traefik")
		w.expectWaitingFor("rancher: waiting for cert-manager")
		w.change(func() { delete(w.pods, "cert-manager") })
		w.expectReadyWithin(300 * time.Millisecond)
	})
}

// KH 1886, HK 237, KH 1335: "latest" changed under an unchanged config.
func TestUnchangedInputsAndNewNodesChangeNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.autoscale()
		w.spec.Workers[0].Count = 3
		w.spec.Manifests = []spec.Manifest{{Name: "app", Content: "ConfigMap"}}
		w.converge()
		w.spec.Workers[0].Count = 10 // Past 16 nodes, the CCM gets another pace.
		w.setNodes(11)
		slices.Reverse(w.spec.Workers)
		w.apply()
		w.failOver()
		w.expectReadyWithin(time.Second)
		w.pass(time.Hour)
		if writes := w.takeWrites(); len(writes) > 0 {
			w.Errorf("got %q", writes)
		}
		if w.targetCalls > 130 {
			w.Errorf("spent %d of Hetzner's requests in an hour", w.targetCalls)
		}
	})
}

// CCM 147, CCM 50: a wrong Secret, or nodes with no provider ID.
func TestSecretIsWrittenBeforeTheCCMAndRepaired(t *testing.T) {
	inWorld(t, func(w *world) {
		w.apply()
		if writes := w.takeWrites(); slices.Index(writes, "put hcloud") != 0 || !slices.Contains(writes, "install hcloud-ccm") {
			w.Fatalf("got %q", writes)
		}
		w.change(func() {
			w.secrets["hcloud"] = kube.Secret{Name: "hcloud", Version: "edited", Data: map[string][]byte{"token": []byte(`wrong"`), "robot-user": []byte("me")}}
		})
		w.pass(slowPoll)
		if got, want := fmt.Sprintf("%s", w.secrets["hcloud"].Data), "map[network:7 robot-user:me token:"+hetznerToken+"]"; got != want {
			w.Errorf("got %s, want %s", got, want)
		}
		w.expectWrites("restart hcloud-ccm", "restart hcloud-csi")
	})
}

func TestNewTokenRestartsEveryConsumerDespiteACrash(t *testing.T) {
	inWorld(t, func(w *world) {
		w.autoscale()
		w.converge()
		w.spec.Addons[spec.AddonCSI] = spec.Addon{Managed: spec.Off}
		w.record.Secrets.HetznerToken = "another-token"
		w.change(func() { w.fail["restart hcloud-csi"] = errors.New("connection reset") })
		w.apply()
		w.stop()
		clear(w.fail)
		w.failOver()
		w.expectReadyWithin(time.Second)
		w.expectWrites("forget hcloud-csi", "restart hcloud-ccm", "restart hcloud-csi", "restart cluster-autoscaler")
		if got := string(w.secrets["hkctl-autoscaler"].Data["HCLOUD_TOKEN"]); got != "another-token" {
			w.Errorf("the autoscaler has the token %q", got)
		}
	})
}

func TestNotReadyWhileConsumersRestart(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converge()
		w.change(func() { w.pods["hcloud-ccm"] = kube.Pod{Reason: kube.PodStarting} })
		w.record.Secrets.HetznerToken = "another-token"
		w.set()
		w.expectWaitingFor("hcloud-ccm: hcloud-ccm has 0 of 1 pods ready")
	})
}

func TestCrashOnTheOldTokenDoesNotStopTheApplyThatBringsANewOne(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converge()
		w.change(func() {
			w.pods["hcloud-ccm"] = kube.Pod{Reason: kube.PodCrashing, Log: []string{"unable to authenticate (unauthorized)"}}
			w.fail["restart hcloud-ccm"] = errors.New("connection reset")
		})
		w.record.Secrets.HetznerToken = "another-token"
		w.apply()
		w.expectNoErrorFor(time.Second)
		w.change(func() { clear(w.fail); clear(w.pods) })
		w.expectReadyWithin(slowPoll)
	})
}

func TestRestartThatKeepsFailingIsNamedThoughItsConsumersWait(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converge()
		w.change(func() { w.fail["restart hcloud-ccm"] = errors.New("a webhook denied it") })
		w.record.Secrets.HetznerToken = "another-token"
		w.apply()
		w.expectError(10*time.Second, finding.AddonInstallFailed, "secret hcloud", "a webhook denied it")
	})
}

func TestAutoscalerFollowsItsUserDataAndPools(t *testing.T) {
	inWorld(t, func(w *world) {
		w.autoscale()
		w.converge()
		w.change(func() { w.userData = "#cloud-config with another controller" })
		w.set()
		w.expectWrites("restart cluster-autoscaler")
		w.spec.Workers = w.spec.Workers[:1]
		w.apply()
		w.expectWrites("delete hkctl-autoscaler", "uninstall cluster-autoscaler")
	})
}

func TestPoolThatStaysBelowItsMinimumIsAWarning(t *testing.T) {
	inWorld(t, func(w *world) {
		w.autoscale()
		w.spec.Workers[1].Autoscale.Min = 1
		w.converge()
		w.pass(deadline)
		if status := w.workflow.Status(); !status.Ready || !status.Findings.Has(finding.PoolBelowMinimum) {
			w.Errorf("got %+v", status)
		}
		w.record.Nodes = map[string]*hkctlv1.NodeRecord{"a": {Pool: "burst"}}
		w.set()
		w.expectReadyWithin(0)
	})
}

func TestPendingReleaseIsFinishedByTheNextController(t *testing.T) {
	inWorld(t, func(w *world) {
		w.hooks["traefik"] = make(chan struct{})
		w.apply()
		w.takeWrites()
		w.apply()
		w.expectWrites()
		w.stop()
		clear(w.hooks)
		w.failOver()
		w.expectReadyWithin(time.Second)
		w.expectWrites("install traefik")
	})
}

func TestDeletedWorkloadIsInstalledAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converge()
		w.change(func() { w.missing["metrics-server"] = true })
		w.pass(slowPoll + fastPoll)
		w.expectWrites("install metrics-server")
		w.expectReadyWithin(time.Second)
	})
}

func TestRejectedValueBlocksHidesSecretsAndIsRetriedByApply(t *testing.T) {
	inWorld(t, func(w *world) {
		w.spec.Charts = []spec.Chart{{Name: "db", SecretValues: spec.SecretValues{"auth.password": spec.Literal("hunter2-hunter2")}}}
		w.fail["install db"] = fmt.Errorf("%w: values don't meet the schema\n- at '/auth': 'hunter2-hunter2' is \xff not an object", kube.ErrRejected)
		w.apply()
		found := w.expectError(0, finding.AddonRejected, "at '/auth': '[redacted]' is ? not an object")
		if !found.GetBlocking() || found.GetAddon() != "db" || strings.Contains(fmt.Sprint(w.workflow.Status()), "hunter2") {
			w.Errorf("got %v", w.workflow.Status())
		}
		w.change(func() { clear(w.fail) })
		w.apply()
		w.expectReadyWithin(0)
	})
}

func TestUnreachableRepositoryIsNamedAndRetried(t *testing.T) {
	inWorld(t, func(w *world) {
		w.fail["install traefik"] = fmt.Errorf("%w: no such host", kube.ErrChartUnreachable)
		w.apply()
		if w.expectError(5*time.Second, finding.ChartUnreachable, "no such host").GetBlocking() {
			w.Error("a blip stops the apply")
		}
		w.within(2*persistentAfter, "blocking", func(s Status) bool { return s.Findings[0].GetBlocking() })
		w.change(func() { clear(w.fail) })
		w.expectReadyWithin(maxRetryPause)
	})
}

func TestUnknownKindWaitsOnlyWhileAChartMayBringIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.spec.Addons[spec.AddonCertManager] = spec.Addon{Enabled: spec.On}
		w.spec.Manifests = []spec.Manifest{{Name: "issuer", Content: "Isuer"}}
		w.pods["cert-manager"] = kube.Pod{Reason: kube.PodStarting}
		w.fail["apply issuer"] = fmt.Errorf("%w Isuer", kube.ErrUnknownKind)
		w.apply()
		w.expectNoErrorFor(3 * time.Minute)
		w.change(func() { clear(w.pods) })
		w.expectError(10*time.Second, finding.AddonInstallFailed, "unknown kind Isuer")
	})
}

func TestKubernetesBeingDownIsNotBlamedOnAddons(t *testing.T) {
	inWorld(t, func(w *world) {
		w.converge()
		w.change(func() { w.down = errors.New("connection refused") })
		w.expectNoErrorFor(5 * time.Minute)
		w.expectWaitingFor("traefik: its state cannot be read: connection refused")
		w.change(func() { w.down = nil })
		w.expectReadyWithin(slowPoll + fastPoll)
		w.expectWrites()
	})
}

func TestSaysWhatItWaitsForBeforeKubernetesAnswers(t *testing.T) {
	inWorld(t, func(w *world) {
		w.record.Attempt = 4
		w.spec.Defaults()
		w.workflow.Set(Inputs{Record: w.record, Spec: w.spec})
		w.within(time.Second, "looked at", func(Status) bool { return true })
		w.expectWaitingFor("hcloud-ccm: waiting for the Kubernetes API")
	})
}
