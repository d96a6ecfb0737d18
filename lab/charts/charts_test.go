package charts

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/hkctl/hkctl/controller/pins"
)

// render fetches a chart as Helm would, and returns its objects as lines of JSON.
func render(t *testing.T, name, values string) string {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(name, err)
		}
	}
	handler, err := Handler()
	must(err)
	get := func(path string) *httptest.ResponseRecorder {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/"+path, nil))
		return reply
	}
	var listed index
	must(json.NewDecoder(get("index.yaml").Body).Decode(&listed))
	chart, err := loader.LoadArchive(get(listed.Entries[name][0].URLs[0]).Body)
	must(err)
	given, err := common.ReadValues([]byte(values))
	must(err)
	merged, err := util.ToRenderValues(chart, given, common.ReleaseOptions{Name: "release", Namespace: "space"}, nil)
	must(err)
	files, err := engine.Render(chart, merged)
	must(err)
	var objects strings.Builder
	for document := range strings.SplitSeq(files[name+"/templates/objects.yaml"], "\n---\n") {
		var object json.RawMessage
		must(yaml.UnmarshalStrict([]byte(document), &object))
		objects.WriteString(string(object) + "\n")
	}
	return objects.String()
}

func TestEveryPinRunsAnImageOfTheLab(t *testing.T) {
	for _, pin := range pins.Charts() {
		objects := render(t, pin.Name, "autoscalingGroups: [{name: a}]")
		all, ours := strings.Count(objects, `"image":`), strings.Count(objects, `:lab"`)
		if all == 0 || all != ours {
			t.Errorf("%s has %d images, %d of them the lab's:\n%s", pin.Name, all, ours, objects)
		}
	}
}

func TestValuesReachTheObjects(t *testing.T) {
	for _, test := range []struct{ chart, values, want string }{
		{"traefik", "deployment: {replicas: 0}", `"replicas":0`},
		{"traefik", "deployment: {replicas: many}", `"replicas":"many"`},
		{"traefik", "service: {annotations: {a: b}}", `"annotations":{"a":"b"}`},
		{"traefik", "podDisruptionBudget: {enabled: true, maxUnavailable: 1}", `"maxUnavailable":1`},
		{"metrics-server", "image: {repository: example.test/none, tag: v1}", `"image":"example.test/none:v1"`},
		{"ingress-nginx", "controller: {nodeSelector: {disk: none}}", `"nodeSelector":{"disk":"none"}`},
		{"hcloud-cloud-controller-manager", "networking: {enabled: true}", `"hostNetwork":true`},
		{"hcloud-cloud-controller-manager", "env: {A: {value: b}}", `{"name":"A","value":"b"}`},
		{"cilium", "kubeProxyReplacement: true", "echo 8472 kube-proxy"},
		{"cluster-autoscaler", "{autoscalingGroups: [{}], image: {tag: v1.34.5}}", "busybox:lab"},
		{"cluster-autoscaler", "{autoscalingGroups: [{}], image: {tag: typo}}", "busybox:typo"},
		{"cluster-autoscaler", "extraObjects: [{kind: CapacityQuota}]", `{"kind":"CapacityQuota"}`},
		{"cert-manager", "startupapicheck: {tolerations: [{key: a}]}", `"restartPolicy":"OnFailure","tolerations":[{"key":"a"}]`},
		{"tigera-operator", "installation: {controlPlaneTolerations: [{key: a}]}", `"hostNetwork":true,"tolerations":[{"key":"a"}]`},
		{Example, "replicaCount: 2", `"replicas":2`},
	} {
		if objects := render(t, test.chart, test.values); !strings.Contains(objects, test.want) {
			t.Errorf("%s with %s lacks %s:\n%s", test.chart, test.values, test.want, objects)
		}
	}
}
