package watch

import (
	"slices"
	"strings"
	"time"
)

// KubeObject is an object in Kubernetes.
type KubeObject struct {
	Kind, Namespace, Name, UID string
	// Release is the namespace/name of the Helm release that it belongs to, if any.
	Release string
	// Node is the one to which a PersistentVolume is bound, if any.
	Node string
}

func (o KubeObject) String() string {
	return o.Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// KubeWrite is the creation or the deletion of an object.
type KubeWrite struct {
	Object  KubeObject
	Deleted bool
	// ByHkctl is false for a user, and for Kubernetes' own controllers.
	ByHkctl bool
	At      time.Time
}

// kubeHistory may be told of writes out of order, since each API server has its own log.
type kubeHistory []KubeWrite

// WroteToKubernetes notes a write.
func (w *Watch) WroteToKubernetes(write KubeWrite) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// An object may be applied again and again.
	if !write.Deleted && slices.ContainsFunc(w.kube, func(earlier KubeWrite) bool { return earlier.Object == write.Object }) {
		return
	}
	w.kube = append(w.kube, write)
	holdsData := slices.Contains([]string{"Namespace", "PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition"}, write.Object.Kind)
	if write.Deleted && write.ByHkctl && holdsData {
		w.lose(Loss{Kind: Object, ID: write.Object.UID, At: write.At, object: write.Object}, "hkctl deleted %s", write.Object)
	}
}

func (h kubeHistory) deletedBefore(uid string, at time.Time) bool {
	return slices.ContainsFunc(h, func(write KubeWrite) bool { return write.Deleted && write.Object.UID == uid && !write.At.After(at) })
}

// strandedVolumes returns a loss for each volume that was bound to a Node when hkctl deleted that.
func (w *Watch) strandedVolumes() (losses []Loss) {
	for _, node := range w.kube {
		if !node.Deleted || !node.ByHkctl || node.Object.Kind != "Node" {
			continue
		}
		for _, made := range w.kube {
			if volume := made.Object; !made.Deleted && volume.Node == node.Object.Name && !made.At.After(node.At) && !w.kube.deletedBefore(volume.UID, node.At) {
				losses = append(losses, Loss{
					Kind: BoundVolume, ID: volume.UID, At: node.At, object: volume, What: "hkctl deleted " + node.Object.String() + ", to which " + volume.String() + " is bound",
				})
			}
		}
	}
	return losses
}

// askedOfTheCCM reports whether a loss is that of a load balancer whose Service, or its Namespace, a user had deleted.
func (w *Watch) askedOfTheCCM(l Loss) bool {
	if l.Kind != LoadBalancer {
		return false
	}
	uid := w.historyOf(l.resource).labels["hcloud-ccm/service-uid"]
	at := slices.IndexFunc(w.kube, func(write KubeWrite) bool { return uid != "" && write.Object.UID == uid })
	if at < 0 {
		return false
	}
	service := w.kube[at].Object
	var first *KubeWrite
	for i, write := range w.kube {
		ends := write.Object.UID == uid || write.Object.Kind == "Namespace" && write.Object.Name == service.Namespace && !write.At.Before(w.kube[at].At)
		if write.Deleted && ends && !write.At.After(l.At) && (first == nil || write.At.Before(first.At)) {
			first = &w.kube[i]
		}
	}
	return first != nil && !first.ByHkctl
}
