package kubeloss

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hkctl/hkctl/controller/kube"
)

func TestNewAPIVersionIsTheSameObject(t *testing.T) {
	old := []kube.Object{{APIVersion: "autoscaling/v1", Kind: "A", Name: "x"}, {APIVersion: "other/v1", Kind: "A", Name: "x"}}
	if left := Without(old, []kube.Object{{APIVersion: "autoscaling/v2", Kind: "A", Name: "x"}}); len(left) != 1 || left[0] != old[1] {
		t.Errorf("got %#v", left)
	}
}

func TestVolumeIsBoundToTheNodesThatMayHaveItsData(t *testing.T) {
	var nodes []metav1.PartialObjectMetadata
	for name, location := range map[string]string{"a": "fsn1", "b": "hel1"} {
		labels := map[string]string{"host": name, "location": location}
		nodes = append(nodes, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}})
	}
	for name, test := range map[string]struct {
		key, value string
		onDisk     bool
		want       string
	}{
		"a path on a node":             {"host", "a", true, "[a]"},
		"a path by another label":      {"location", "hel1", true, "[b]"},
		"a node that is gone":          {"host", "c", true, "[]"},
		"a driver's disk in a node":    {"host", "b", false, "[b]"},
		"a cloud volume in a location": {"location", "fsn1", false, "[]"},
	} {
		affinity := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: test.key, Operator: corev1.NodeSelectorOpIn, Values: []string{test.value}}},
		}}}
		if got := fmt.Sprint(boundNodes(affinity, test.onDisk, nodes)); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}
