package helm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/hkctl/hkctl/controller/kube"
)

func TestInterruptedReleaseIsMarkedFailed(t *testing.T) {
	for was, want := range map[common.Status]common.Status{
		common.StatusPendingInstall: common.StatusFailed, common.StatusPendingUpgrade: common.StatusFailed,
		common.StatusUninstalling: common.StatusFailed, common.StatusDeployed: common.StatusDeployed,
	} {
		s := &session{Configuration: &action.Configuration{Releases: storage.Init(driver.NewMemory())}}
		must(t, s.Releases.Create(&release.Release{Name: "web", Version: 1, Info: &release.Info{Status: was}}))
		history := []revision{{release: "web", number: 1}}
		_, err := s.recoverLast(history)
		must(t, err)
		if stored, err := s.read(history[0]); err != nil || stored.Info.Status != want {
			t.Errorf("a release that was %s is now %v (%v), want %s", was, stored.Info.Status, err, want)
		}
	}
}

func TestStoredChartServesOnlyItsOwnVersion(t *testing.T) {
	whole := &release.Release{Chart: webChart(), Labels: map[string]string{wholeLabel: "true"}}
	if storedChart(whole, kube.Chart{Name: "web", Version: "v1.2.0"}) == nil {
		t.Error("the same version is downloaded again")
	}
	if storedChart(whole, kube.Chart{Name: "web", Version: "1.3.0"}) != nil {
		t.Error("an old version stands in for a new one")
	}
	if storedChart(&release.Release{Chart: webChart()}, kube.Chart{Name: "web", Version: "1.2.0"}) != nil {
		t.Error("a chart that may have lost its subcharts is used")
	}
}

func TestObjectsLeaveOutDataThatHelmKeeps(t *testing.T) {
	got := objectsIn(`---
# Source: an empty template
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: other}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: other}}
`, "apps")
	if want := "[Deployment apps/web PersistentVolumeClaim other/data Namespace other]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}

func TestOnlyRefusalsAreRejections(t *testing.T) {
	forbidden := apierrors.NewForbidden(schema.GroupResource{Resource: "secrets"}, "a", errors.New("the namespace is terminating"))
	for _, test := range []struct {
		err             error
		rendering, want bool
	}{
		{errors.New("values don't meet the specifications"), true, true},
		{fmt.Errorf("apply: %w", apierrors.NewInvalid(schema.GroupKind{Kind: "Deployment"}, "web", nil)), false, true},
		{errors.New("failed post-install: timed out"), false, false},
		{errors.New(`no matches for kind "Issuer"`), true, false},
		{forbidden, true, false},
	} {
		if got := errors.Is(classify(test.err, test.rendering), kube.ErrRejected); got != test.want {
			t.Errorf("%v: rejected is %t, want %t", test.err, got, test.want)
		}
	}
}

func TestNoRequestLeavesAfterTheContextEnds(t *testing.T) {
	site, requests := serve(t, "", nil)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	client := http.Client{Transport: boundTransport{ctx: ctx, next: http.DefaultTransport, troubled: new(atomic.Bool)}}
	response, err := client.Get(site)
	if err == nil {
		response.Body.Close()
	}
	if !errors.Is(err, context.Canceled) || requests.Load() != 0 {
		t.Errorf("got %v after %d requests", err, requests.Load())
	}
}

func TestUpgradeDeletesAndRetypesOnlyWhatTheChartChanged(t *testing.T) {
	service := func(name, spec string) string {
		return "---\n{apiVersion: v1, kind: Service, metadata: {name: " + name + "}, spec: {" + spec + "}}\n"
	}
	const list = "---\n{apiVersion: v1, kind: List, items: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}}]}\n"
	before := list + service("same", "type: LoadBalancer") + service("reset", "type: LoadBalancer") + service("other", "type: LoadBalancer") + service("unstated", "")
	after := service("same", "type: LoadBalancer") + service("reset", "") + service("other", "type: NodePort") + service("unstated", "")
	change := difference(documentsIn(before, "apps"), documentsIn(after, "apps"))
	if got, want := fmt.Sprint(change.Deleted, change.Retyped), "[PersistentVolumeClaim apps/data] [Service apps/reset Service apps/other]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUpgradeKnowsTheNewClassOfEachGateway(t *testing.T) {
	const gateways = `---
{apiVersion: gateway.networking.k8s.io/v1, kind: Gateway, metadata: {name: shop}, spec: {gatewayClassName: traefik}}
---
{apiVersion: networking.istio.io/v1, kind: Gateway, metadata: {name: mesh}, spec: {gatewayClassName: istio}}`
	if got, want := fmt.Sprint(difference(nil, documentsIn(gateways, "apps")).Classes), "map[Gateway apps/shop:traefik]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
