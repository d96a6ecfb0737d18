package virtual

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/lab/scenarios"
)

const (
	hookSecret = "s3cr3t-path"
	notifyOne  = "notify: [{webhook: {env: URL_9001}}]"
)

// receiver listens at the URL that the variable URL_PORT holds.
func (w world) receiver(port uint16) *scenarios.Receiver {
	w.t.Helper()
	listener, err := w.ListenAsService(port)
	if err != nil {
		w.t.Fatal(err)
	}
	w.Overrides[fmt.Sprint("URL_", port)] = fmt.Sprintf("http://services.lab.test:%d/%s\n", port, hookSecret)
	return scenarios.Receive(w.t, listener)
}

// expectNotices waits for as many as are wanted, and returns the last.
func (w world) expectNotices(r *scenarios.Receiver, want ...string) (last scenarios.Notice) {
	w.t.Helper()
	w.Eventually(fmt.Sprintf("the webhook has %q", want), func() bool { return len(r.Notices()) >= len(want) })
	var got []string
	for _, last = range r.Notices() {
		got = append(got, last.String())
	}
	w.expect("notices", got, want...)
	return last
}

func (w world) powerOn(name string) {
	w.t.Helper()
	w.inConsole(w.API.Client().Server.Poweron(w.t.Context(), w.cloudServer(name)))
}

// expectPrompt holds a notice to the controller's last event of a kind about its node.
func (w world) expectPrompt(notice scenarios.Notice, kind string) {
	w.t.Helper()
	var at time.Time
	for _, event := range w.events() {
		if event.Kind == kind && event.Node == notice.Nodes[0] && event.Time.Before(notice.At) {
			at = event.Time
		}
	}
	w.t.Logf("%s came %s after the event", notice, notice.At.Sub(at))
	if notice.At.Sub(at) > 10*time.Second {
		w.t.Error("that is too late")
	}
}

func TestPowerOffAndReturnAreEachToldOnceAcrossAFailover(t *testing.T) {
	inWorld(t, func(w world) {
		const raised, cleared = "raised node-server-off prod-general-2", "cleared node-server-off prod-general-2"
		hook := w.receiver(9001)
		w.Apply(cluster(3, 2, notifyOne))
		w.Fault("power-off", "prod-general-2")
		notice := w.expectNotices(hook, raised)
		w.expectPrompt(notice, "finding")
		w.expectText(hook.Calls()[0].Body, []string{`"cluster":"prod"`, "is powered off", "hkctl apply"}, nil)

		const failover = "raised node-server-off prod-cp-1"
		w.Fault("power-off", "prod-cp-1")
		w.expectNotices(hook, raised, failover)
		time.Sleep(time.Minute)
		if takeovers := w.nodesWith("controller-active"); len(takeovers) != 1 {
			w.t.Fatalf("the takeovers are %v", takeovers)
		}

		w.powerOn("prod-general-2")
		w.expectPrompt(w.expectNotices(hook, raised, failover, cleared), "finding-cleared")
		time.Sleep(time.Minute)
		w.expectNotices(hook, raised, failover, cleared)
	})
}

func TestFailingWebhookIsAFindingAndLosesAndDelaysNothing(t *testing.T) {
	inWorld(t, func(w world) {
		const outage, failing = "raised node-server-off prod-general-1 prod-general-2 prod-general-3", "raised webhook-failing"
		broken, sound, hung := w.receiver(9001), w.receiver(9002), w.receiver(9003)
		broken.Answer(http.StatusTooManyRequests, "20")
		hung.Answer(0, "")
		w.Apply(cluster(1, 3, "notify: [{webhook: {env: URL_9003}, format: discord}, {webhook: {env: URL_9001}, severity: error}, {webhook: {env: URL_9002}}]"))
		w.faultOn("power-off", "prod-general-1", "prod-general-2", "prod-general-3")
		w.expectPrompt(w.expectNotices(sound, outage), "finding")
		w.expectNotices(sound, outage, failing)
		if calls := broken.Calls(); len(calls) < 2 || calls[1].At.Sub(calls[0].At) < 20*time.Second {
			w.t.Errorf("Retry-After is 20 s, and the calls are %v", calls)
		}
		doctor := w.Hkctl(w.t.Context(), "doctor").Stdout
		w.expectText(doctor, []string{"notify[0].webhook does not answer", "notify[1].webhook answers 429"}, nil)
		shown := doctor + w.Must("events") + w.Must("config", "export") + w.Must("logs", "prod-cp-1") + w.bundle() + fmt.Sprint(sound.Calls())
		w.expectText(shown, nil, []string{hookSecret, "services.lab.test"})

		w.Fault("kill-controller", "prod-cp-1")
		broken.Answer(http.StatusOK, "")
		time.Sleep(2 * time.Minute)
		w.expectNotices(broken, outage)
		w.expectNotices(sound, outage, failing)
	})
}

func TestPlannedWorkIsToldOnlyWhenItFinishesOrStops(t *testing.T) {
	inWorld(t, func(w world) {
		const finished = "rollout-finished prod-cp-1 prod-cp-2 prod-cp-3 prod-general-1 prod-general-2"
		hook := w.receiver(9001)
		w.Apply(cluster(3, 2, notifyOne, "rollout: {drain_timeout: 1m}"))
		w.Must("node", "reboot", "--all", "--yes")
		w.expectNotices(hook, finished)

		w.blockDrain("reboot")
		stopped := "rollout-stopped drain-blocked " + blockedWorker
		w.expectText(w.expectNotices(hook, finished, stopped).Fix, []string{"hkctl rollout resume"}, nil)
		w.Fault("heal", blockedWorker)
		w.Must("rollout", "resume")
		w.expectNotices(hook, finished, stopped, "cleared drain-blocked "+blockedWorker, "rollout-finished "+blockedWorker)
	})
}

func TestWhatOnlyHetznerShowsIsToldUnaskedAndStopsTheHeartbeat(t *testing.T) {
	inWorld(t, func(w world) {
		hook, monitor := w.receiver(9001), w.receiver(9002)
		file := cluster(1, 1, notifyOne, "heartbeat: {url: {env: URL_9002}, interval: 30s}")
		w.expectText(w.planOf(file), []string{"notify[0]", "every 30s"}, []string{hookSecret})
		w.Apply(file)
		beatsIn := func(d time.Duration) int {
			before := len(monitor.Calls())
			time.Sleep(d)
			return len(monitor.Calls()) - before
		}
		if beats := beatsIn(2 * time.Minute); beats < 4 || beats > 5 {
			w.t.Errorf("%d beats in two minutes", beats)
		}
		balancers, err := w.API.Client().LoadBalancer.All(w.t.Context())
		if err != nil || len(balancers) != 1 {
			w.t.Fatalf("the load balancers are %v: %v", balancers, err)
		}
		w.inConsole(w.API.Client().LoadBalancer.DeleteService(w.t.Context(), balancers[0], 443))
		w.expectNotices(hook, "raised load-balancer-changed")
		if beats := beatsIn(2 * time.Minute); beats > 0 {
			w.t.Errorf("%d beats from a faulty cluster", beats)
		}
		w.Must("apply", "--yes")
		w.expectNotices(hook, "raised load-balancer-changed", "cleared load-balancer-changed")
		if beatsIn(time.Minute) == 0 {
			w.t.Error("the heartbeat does not come back")
		}
	})
}

func TestTheLastControlPlaneTellsOfALostQuorum(t *testing.T) {
	inWorld(t, func(w world) {
		hook := w.receiver(9001)
		w.Apply(cluster(3, 1, notifyOne))
		w.faultOn("power-off", "prod-cp-1", "prod-cp-2")
		w.expectText(w.expectNotices(hook, "raised no-active-controller").Message, []string{"prod-cp-3"}, nil)
		w.powerOn("prod-cp-1")
		w.powerOn("prod-cp-2")
		w.expectNotices(hook, "raised no-active-controller", "cleared no-active-controller")
	})
}

func TestACopyOfAClusterAlertsNobody(t *testing.T) {
	inWorld(t, func(w world) {
		hook, monitor := w.receiver(9001), w.receiver(9002)
		w.Apply(cluster(1, 1, notifyOne, "heartbeat: {url: {env: URL_9002}}"))
		w.expectSaid(w.restored(w.backUp(), "--as", "drill"), "it alerts nobody")
		w.faultOn("power-off", "prod-cp-1", "drill-general-1")
		beats := len(monitor.Calls())
		time.Sleep(2 * time.Minute)
		if beats == 0 || len(monitor.Calls()) > beats || len(hook.Calls()) > 0 {
			w.t.Errorf("%d beats, then %d; the webhook has %v", beats, len(monitor.Calls()), hook.Calls())
		}
	})
}

func TestABadURLInAVariableIsRefusedAndNotShown(t *testing.T) {
	inWorld(t, func(w world) {
		w.Overrides["URL_9001"] = "hooks.example.test/" + hookSecret
		w.WriteFile("cluster.yaml", cluster(1, 1, notifyOne))
		result := w.Hkctl(w.t.Context(), "apply", "--yes")
		if said := result.Stdout + result.Stderr; result.Status != 2 || !strings.Contains(said, "notify[0].webhook is not a URL") || strings.Contains(said, hookSecret) {
			w.t.Errorf("exit status %d: %s", result.Status, said)
		}
		w.expectServers()
	})
}
