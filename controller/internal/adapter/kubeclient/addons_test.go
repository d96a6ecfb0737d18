package kubeclient_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/workflow/addons"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// driver runs the add-on workflow as the controller does.
type driver struct {
	*world
	workflow *addons.Workflow
	stop     func()
	spec     *spec.Cluster
	record   *hkctlv1.Record
}

func (d *driver) start(t *testing.T) {
	workflow := addons.New(addons.Options{
		Event:        func(e *hkctlv1.Event) { t.Log("event:", e.GetMessage()) },
		Changed:      func() {},
		Redact:       func(text string) string { return text },
		PoolUserData: func(*hkctlv1.Record, string) (string, error) { return "#cloud-config\n", nil },
		Targets: func(context.Context, spec.AddonName, string) (addons.Targets, error) {
			return addons.Targets{Healthy: 1}, nil
		},
	})
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() { defer close(done); workflow.Run(ctx) }()
	d.workflow, d.stop = workflow, func() { cancel(); <-done }
	t.Cleanup(d.stop)
}

func (d *driver) apply() {
	d.record.Attempt++
	d.workflow.Set(addons.Inputs{Record: proto.CloneOf(d.record), Spec: d.spec.Clone(), Cluster: d.cluster})
}

func (d *driver) awaitReady(t *testing.T, what string) {
	t.Helper()
	eventually(t, what, func() error {
		status := d.workflow.Status()
		if status.Attempt == d.record.GetAttempt() && status.Findings.HasError() {
			t.Fatalf("on the way until %s: %v", what, status.Findings)
		}
		if status.Attempt != d.record.GetAttempt() || !status.Ready {
			return fmt.Errorf("%q", status.WaitingFor)
		}
		return nil
	})
}

func (d *driver) awaitFinding(t *testing.T, kind finding.Kind, addon spec.AddonName, want string) {
	t.Helper()
	eventually(t, kind.Code+" is named", func() error {
		status := d.workflow.Status()
		at := slices.IndexFunc(status.Findings, func(f *hkctlv1.Finding) bool {
			return kind.Is(f) && f.GetAddon() == string(addon) && strings.Contains(f.String(), want)
		})
		if at < 0 || status.Ready {
			return fmt.Errorf("%q %v", status.WaitingFor, status.Findings)
		}
		t.Log(status.Findings[at])
		return nil
	})
}

func (w *world) testAddons(t *testing.T) {
	d := &driver{world: w}
	d.spec = &spec.Cluster{
		Name:          "prod",
		ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 1}},
		Workers:       []spec.Pool{{Name: "burst", Type: "cx23", Location: "fsn1", Autoscale: &spec.Autoscale{Max: 3}}},
	}
	d.spec.Defaults()
	d.record = &hkctlv1.Record{
		ClusterId: "0123456789abcdef", Secrets: &hkctlv1.Secrets{HetznerToken: w.api.Token()},
		Endpoints: &hkctlv1.Endpoints{Hetzner: w.endpoint, ChartMirror: w.mirror}, Infrastructure: &hkctlv1.Infrastructure{NetworkId: w.networkID},
		Revisions: []*hkctlv1.Revision{{Images: []*hkctlv1.Image{{Name: "microos", Arch: hkctlv1.Arch_ARCH_AMD64, Id: 1}}}},
	}
	d.start(t)
	d.apply()
	d.awaitReady(t, "the add-ons are ready")

	const versions = "k3s kubectl get deployments,daemonsets -A -o custom-columns=:metadata.name,:metadata.generation; " +
		"k3s kubectl get secrets -A -o custom-columns=:metadata.name,:metadata.resourceVersion"
	before, downloads := w.run(t, versions), w.downloads.Load()
	d.stop()
	d.start(t)
	d.apply()
	d.awaitReady(t, "a new controller finds them ready")
	if after := w.run(t, versions); after != before {
		t.Errorf("a new controller changed something:\n%s\n%s", before, after)
	}

	d.spec.Addons = map[spec.AddonName]spec.Addon{
		spec.AddonMetricsServer: {Values: spec.Values{"image": map[string]any{"repository": "registry.invalid/metrics"}}},
		spec.AddonTraefik:       {Values: spec.Values{"nodeSelector": map[string]any{"disk": "none"}}},
		spec.AddonAutoscaler:    {Values: spec.Values{"replicaCount": "many"}},
	}
	d.apply()
	d.awaitFinding(t, finding.AddonRejected, spec.AddonAutoscaler, "replicas")
	d.awaitFinding(t, finding.AddonRegistryUnreachable, spec.AddonMetricsServer, "registry.invalid")
	d.awaitFinding(t, finding.AddonUnschedulable, spec.AddonTraefik, "didn't match")
	d.record.Secrets.HetznerToken = strings.Repeat("x", 64)
	d.apply()
	d.awaitFinding(t, finding.AddonTokenRefused, spec.AddonCCM, "unauthorized")

	d.spec.Addons, d.record.Secrets.HetznerToken = nil, w.api.Token()
	d.apply()
	d.awaitReady(t, "everything is mended")

	w.run(t, "k3s kubectl -n kube-system delete deployment metrics-server")
	eventually(t, "a deleted Deployment is back", func() error {
		_, err := w.try(t, "k3s kubectl -n kube-system get deployment metrics-server", nil)
		return err
	})
	if more := w.downloads.Load() - downloads; more > 0 {
		t.Errorf("changes of values made %d requests for charts", more)
	}
}
