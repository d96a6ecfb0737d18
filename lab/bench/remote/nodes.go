package remote

import (
	"context"
	"fmt"
	"net/http"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/streaming"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	restwatch "k8s.io/client-go/rest/watch"

	"github.com/hkctl/hkctl/controller/kube"
)

// nodesKubeconfig leads the shipped Kubernetes client to serveNodes.
func nodesKubeconfig(url string) []byte {
	return fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config", "current-context": "model",
		"clusters": [{"name": "model", "cluster": {"server": %q}}], "contexts": [{"name": "model", "context": {"cluster": "model"}}]}`, url)
}

// serveNodes lists and watches the model's Nodes in protobuf, as an API server does. A watch
// begins with every Node, so it misses only a deletion since the list, and no benchmark has one.
func (b *bridge) serveNodes(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path != "/api/v1/nodes" {
		http.NotFound(w, r)
		return
	}
	format, _ := runtime.SerializerInfoForMediaType(scheme.Codecs.SupportedMediaTypes(), runtime.ContentTypeProtobuf)
	objects := scheme.Codecs.EncoderForVersion(format.Serializer, corev1.SchemeGroupVersion)
	events := restwatch.NewEncoder(streaming.NewEncoder(format.StreamSerializer.NewFrameWriter(w), format.StreamSerializer.Serializer), objects)
	w.Header().Set("Content-Type", format.MediaType)

	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	var sent map[string]kube.Node
	// It ends with the context. So does the request, if a write fails.
	_ = (*b.cluster.Load()).WatchNodes(ctx, func(nodes []kube.Node) {
		if ctx.Err() != nil {
			return
		}
		if !r.URL.Query().Has("watch") {
			var list corev1.NodeList
			for _, node := range nodes {
				list.Items = append(list.Items, *objectOf(node))
			}
			_ = objects.Encode(&list, w)
			cancel()
			return
		}
		now := make(map[string]kube.Node, len(nodes))
		for _, node := range nodes {
			if now[node.Name] = node; !reflect.DeepEqual(sent[node.Name], node) {
				_ = events.Encode(&watch.Event{Type: watch.Modified, Object: objectOf(node)})
			}
			delete(sent, node.Name)
		}
		for _, node := range sent {
			_ = events.Encode(&watch.Event{Type: watch.Deleted, Object: objectOf(node)})
		}
		sent = now
		_ = http.NewResponseController(w).Flush()
	})
}

func objectOf(n kube.Node) *corev1.Node {
	status := map[bool]corev1.ConditionStatus{true: corev1.ConditionTrue, false: corev1.ConditionFalse}
	object := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: n.Name, Labels: n.Labels, Annotations: n.Annotations, CreationTimestamp: metav1.NewTime(n.Created)},
		Spec:       corev1.NodeSpec{ProviderID: n.ProviderID, Unschedulable: n.Unschedulable},
		Status: corev1.NodeStatus{
			NodeInfo: corev1.NodeSystemInfo{KubeletVersion: n.KubeletVersion, BootID: n.BootID},
			Conditions: []corev1.NodeCondition{
				{Type: corev1.NodeReady, Status: status[n.Ready], Reason: n.ReadyReason, Message: n.ReadyMessage, LastHeartbeatTime: metav1.NewTime(n.ReportedAt)},
			},
		},
	}
	for _, t := range n.Taints {
		object.Spec.Taints = append(object.Spec.Taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffect(t.Effect)})
	}
	for _, c := range n.Conditions {
		object.Status.Conditions = append(object.Status.Conditions, corev1.NodeCondition{
			Type: corev1.NodeConditionType(c.Type), Status: status[c.True], Reason: c.Reason, Message: c.Message,
		})
	}
	return object
}
