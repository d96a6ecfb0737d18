package kubeclient

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/hkctl/hkctl/controller/kube"
)

// RestartConsumers goes by what pods read and not by release, so it also reaches what was handed over.
func (c *cluster) RestartConsumers(ctx context.Context, namespace, secret, mark string) (restarted []kube.Object, err error) {
	templates, err := c.podTemplates(ctx, namespace)
	if err != nil {
		return nil, fmt.Errorf("list the workloads of %s: %w", namespace, err)
	}
	// A prefix for each Secret, so that a pod which reads two is not restarted back and forth.
	annotation := secret + ".hkctl/restart"
	patch := fmt.Appendf(nil, `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}}}}`, annotation, mark)
	for _, t := range templates {
		if !reads(t.pod.Spec, secret) || t.pod.Annotations[annotation] == mark {
			continue
		}
		_, err := c.untyped.Resource(appsv1.SchemeGroupVersion.WithResource(t.resource)).Namespace(namespace).
			Patch(ctx, t.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager})
		if ignoreNotFound(err) != nil {
			return restarted, fmt.Errorf("restart %s: %w", t.Object, err)
		}
		restarted = append(restarted, t.Object)
	}
	return restarted, nil
}

type podTemplate struct {
	kube.Object
	resource string
	pod      corev1.PodTemplateSpec
}

func (c *cluster) podTemplates(ctx context.Context, namespace string) ([]podTemplate, error) {
	var all []podTemplate
	add := func(kind, resource, name string, pod corev1.PodTemplateSpec) {
		all = append(all, podTemplate{kube.Object{APIVersion: "apps/v1", Kind: kind, Namespace: namespace, Name: name}, resource, pod})
	}
	deployments, err := c.typed.AppsV1().Deployments(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range deployments.Items {
		add("Deployment", "deployments", item.Name, item.Spec.Template)
	}
	daemonSets, err := c.typed.AppsV1().DaemonSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range daemonSets.Items {
		add("DaemonSet", "daemonsets", item.Name, item.Spec.Template)
	}
	statefulSets, err := c.typed.AppsV1().StatefulSets(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for _, item := range statefulSets.Items {
		add("StatefulSet", "statefulsets", item.Name, item.Spec.Template)
	}
	return all, nil
}

func reads(pod corev1.PodSpec, secret string) bool {
	for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, env := range container.Env {
			if from := env.ValueFrom; from != nil && from.SecretKeyRef != nil && from.SecretKeyRef.Name == secret {
				return true
			}
		}
		if slices.ContainsFunc(container.EnvFrom, func(from corev1.EnvFromSource) bool { return from.SecretRef != nil && from.SecretRef.Name == secret }) {
			return true
		}
	}
	return slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
		return v.Secret != nil && v.Secret.SecretName == secret || v.Projected != nil &&
			slices.ContainsFunc(v.Projected.Sources, func(s corev1.VolumeProjection) bool { return s.Secret != nil && s.Secret.Name == secret })
	})
}
