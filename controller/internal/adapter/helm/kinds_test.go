package helm

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/hkctl/hkctl/controller/internal/adapter/kubeloss"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
	"github.com/hkctl/hkctl/lab/charts"
)

func TestMissingKindsAreCreatedAndAwaited(t *testing.T) {
	const installation, existing = "installations.operator.tigera.io", "olds.example.test"
	const servedAfter = 3 // Lookups.
	var created, lookups atomic.Int32
	repository, err := charts.Handler()
	must(t, err)
	mux := http.NewServeMux()
	mux.Handle("GET /charts/", http.StripPrefix("/charts", repository))
	mux.HandleFunc("POST /apis/apiextensions.k8s.io/v1/customresourcedefinitions", func(w http.ResponseWriter, r *http.Request) {
		var definition metav1.PartialObjectMetadata
		if json.NewDecoder(r.Body).Decode(&definition) != nil || definition.Name != installation {
			w.WriteHeader(http.StatusConflict)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "AlreadyExists", "code": 409}`)
			return
		}
		created.Add(1)
		_ = json.NewEncoder(w).Encode(definition)
	})
	mux.HandleFunc("GET /api", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{}`) })
	mux.HandleFunc("GET /apis", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"groups": [{"name": "operator.tigera.io", "versions": [{"groupVersion": "operator.tigera.io/v1", "version": "v1"}]}]}`)
	})
	mux.HandleFunc("GET /apis/operator.tigera.io/v1", func(w http.ResponseWriter, _ *http.Request) {
		kind := "Other"
		if lookups.Add(1) >= servedAfter {
			kind = "Installation"
		}
		fmt.Fprintf(w, `{"resources": [{"name": "%ss", "kind": %q}]}`, strings.ToLower(kind), kind)
	})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, r)
	}))
	defer server.Close()

	client := New(&rest.Config{Host: server.URL}, kubeloss.Inspector{}, nil)
	s, err := client.open(t.Context(), "default")
	must(t, err)
	pin, _ := pins.ChartFor("calico", 36)
	must(t, client.createKinds(t.Context(), s, kube.ReleaseRequest{
		Chart: kube.Chart{Repository: server.URL + "/charts", Name: pin.Name, Version: pin.Version},
		Kinds: kube.Kinds{Chart: pins.CalicoKinds, YAML: "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: " + existing + "}}"},
	}))
	if created.Load() != 1 || lookups.Load() < servedAfter {
		t.Errorf("created %d kinds, and returned after %d lookups", created.Load(), lookups.Load())
	}
}
