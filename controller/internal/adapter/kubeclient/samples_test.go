package kubeclient

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/hkctl/hkctl/controller/kube"
)

func TestReleasedInventoryOpensWhole(t *testing.T) {
	var secret corev1.Secret
	data, err := os.ReadFile("testdata/dadc4d0/inventory-secret-v1.json")
	if err := errors.Join(err, json.Unmarshal(data, &secret)); err != nil {
		t.Fatal(err)
	}
	c := &cluster{typed: fake.NewClientset(&secret)}
	want := []kube.Manifest{{
		Name: "apps/shop.yaml", Fingerprint: "0a1b2c3d",
		Objects: []kube.Object{{APIVersion: "v1", Kind: "Namespace", Name: "shop"}, {APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Name: "web"}},
		Kept:    []kube.Object{{APIVersion: "v1", Kind: "PersistentVolumeClaim", Namespace: "shop", Name: "data"}},
	}}
	if got, err := c.ListManifests(t.Context()); err != nil || !cmp.Equal(want, got) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, got))
	}
	if got := inventoryName(want[0].Name); got != secret.Name {
		t.Errorf("the manifest's Secret is now %s, and was %s", got, secret.Name)
	}
}

func TestRefusesAnInventoryOfANewerFormatOrNone(t *testing.T) {
	for text, want := range map[string]string{
		fmt.Sprintf(`{"format":%d,"objects":"another shape"}`, inventoryFormat+1): "apply with a newer hkctl",
		`{"name":"a"}`: "names no format",
		`{"format":1,`: "delete it",
	} {
		if _, err := readInventory("s", []byte(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
