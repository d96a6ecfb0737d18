package kubeclient

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hkctl/hkctl/controller/kube"
)

// RunningPods reads the log of each pod's first container.
func (c *cluster) RunningPods(ctx context.Context, deployment kube.Object) ([]kube.Pod, error) {
	found, err := c.typed.AppsV1().Deployments(deployment.Namespace).Get(ctx, deployment.Name, metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", deployment, err)
	}
	running, err := c.typed.CoreV1().Pods(deployment.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: metav1.FormatLabelSelector(found.Spec.Selector), FieldSelector: "status.phase=Running", Limit: maxPods,
	})
	if err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", deployment, err)
	}
	var pods []kube.Pod
	for _, item := range running.Items {
		pod := kube.Pod{Namespace: item.Namespace, Name: item.Name, Node: item.Spec.NodeName, Container: item.Spec.Containers[0].Name}
		pod.Log = c.logOf(ctx, unreadyPod{Pod: pod})
		pods = append(pods, pod)
	}
	return pods, nil
}
