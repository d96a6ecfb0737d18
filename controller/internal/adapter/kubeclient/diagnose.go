package kubeclient

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/hkctl/hkctl/controller/kube"
)

func diagnose(pod *corev1.Pod, now time.Time) unreadyPod {
	s := unreadyPod{uid: pod.UID, revision: revisionOf(pod.Labels), Pod: kube.Pod{
		Namespace: pod.Namespace, Name: pod.Name, Node: pod.Spec.NodeName, Created: pod.CreationTimestamp.Time, Reason: kube.PodStarting,
	}}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Reason == corev1.PodReasonUnschedulable {
			s.Reason, s.Message = kube.PodUnschedulable, condition.Message
			return s
		}
	}
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Ready {
			continue
		}
		next := s
		next.Container, next.Image, next.Restarts = status.Name, status.Image, int(status.RestartCount)
		// While a new image cannot be pulled, the status may still name the old one.
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name }); i >= 0 {
			next.Image = containers[i].Image
		}
		if next.diagnoseContainer(status, pod.Spec.RestartPolicy, now) {
			return next
		}
	}
	return s
}

func (s *unreadyPod) diagnoseContainer(status corev1.ContainerStatus, policy corev1.RestartPolicy, now time.Time) (faulty bool) {
	looping := false
	if waiting := status.State.Waiting; waiting != nil {
		s.Message = waiting.Reason + ": " + waiting.Message
		switch waiting.Reason {
		case "ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "RegistryUnavailable":
			s.Reason = kube.PodImagePull
			return true
		case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
			s.Reason = kube.PodMisconfigured
			return true
		}
		looping = waiting.Reason == "CrashLoopBackOff"
	}
	exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	s.restarted = status.State.Terminated == nil
	switch {
	// "Unknown" is what a reboot of the node leaves.
	case exit == nil, exit.Reason == "Unknown" && !looping:
		return false
	case !looping && exit.ExitCode == 0 && (policy != corev1.RestartPolicyAlways || status.RestartCount == 0):
		return false
	case !looping && s.restarted && now.Sub(exit.FinishedAt.Time) > recentExit:
		return false
	}
	s.Reason, s.ExitCode, s.Message = kube.PodCrashing, int(exit.ExitCode), strings.TrimSuffix(exit.Reason+": "+exit.Message, ": ")
	if exit.Reason == "Error" {
		s.Message = exit.Message
	}
	return true
}

// ignoreOutdatedPods clears the faults of pods that are about to be replaced, which
// would otherwise stop the very apply that mends them.
func (c *cluster) ignoreOutdatedPods(ctx context.Context, w observed, selector string, suspects []unreadyPod) error {
	if !w.replacesPods || !slices.ContainsFunc(suspects, func(s unreadyPod) bool { return s.Reason != kube.PodStarting }) {
		return nil
	}
	current, err := c.currentRevision(ctx, w, metav1.ListOptions{LabelSelector: selector})
	for i := range suspects {
		if s := &suspects[i]; current != "" && s.revision != current {
			s.Reason, s.Message = kube.PodStarting, "it is of an older spec, and waits to be replaced"
		}
	}
	return err
}

func (c *cluster) currentRevision(ctx context.Context, w observed, options metav1.ListOptions) (current string, err error) {
	var highest int64
	consider := func(object metav1.Object, number int64) {
		if owner := metav1.GetControllerOf(object); owner != nil && owner.UID == w.uid && number > highest {
			highest, current = number, revisionOf(object.GetLabels())
		}
	}
	if w.Kind == "DaemonSet" {
		revisions, err := c.typed.AppsV1().ControllerRevisions(w.Namespace).List(ctx, options)
		if err != nil {
			return "", err
		}
		for i := range revisions.Items {
			consider(&revisions.Items[i], revisions.Items[i].Revision)
		}
		return current, nil
	}
	sets, err := c.typed.AppsV1().ReplicaSets(w.Namespace).List(ctx, options)
	if err != nil {
		return "", err
	}
	for i := range sets.Items {
		number, _ := strconv.ParseInt(sets.Items[i].Annotations["deployment.kubernetes.io/revision"], 10, 64)
		consider(&sets.Items[i], number)
	}
	return current, nil
}

func revisionOf(labels map[string]string) string {
	return cmp.Or(labels[appsv1.DefaultDeploymentUniqueLabelKey], labels[appsv1.DefaultDaemonSetUniqueLabelKey])
}
