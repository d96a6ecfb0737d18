package membership

import (
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

func TestNodeLosesWhatTheReleasePutThereAndNoMore(t *testing.T) {
	var released kube.Node
	data, err := os.ReadFile("testdata/dadc4d0/node-managed-v1.json")
	if err := errors.Join(err, json.Unmarshal(data, &released)); err != nil {
		t.Fatal(err)
	}
	bare := spec.Pool{Name: "general", Role: spec.RoleWorker}
	marks := marksOf(&spec.Cluster{Workers: []spec.Pool{bare}}, bare, "")
	marked := func(node kube.Node) kube.Node {
		change, _ := marks.changeFor(node)
		return change.Apply(node)
	}
	want := marked(kube.Node{
		Labels: map[string]string{"theirs": "label"}, Annotations: map[string]string{"theirs": "annotation"},
		Taints: []kube.Taint{{Key: "theirs", Effect: "NoExecute"}},
	})
	if diff := cmp.Diff(want, marked(released)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}
