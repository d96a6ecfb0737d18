package kubeloss

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/hkctl/hkctl/controller/kube"
)

// LocalVolumes implements kube.Losses.
func (i Inspector) LocalVolumes(ctx context.Context) ([]kube.LocalVolume, error) {
	volumes, err := i.Typed.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list volumes: %w", err)
	}
	if len(volumes.Items) == 0 {
		return nil, nil
	}
	nodes, err := i.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list nodes: %w", err)
	}
	var local []kube.LocalVolume
	for _, volume := range volumes.Items {
		found := kube.LocalVolume{Name: volume.Name, UID: string(volume.UID), Claim: claimOf(&volume)}
		if affinity := volume.Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
			found.Nodes = boundNodes(affinity.Required, OnDisk(&volume), nodes.Items)
		} else if OnDisk(&volume) && volume.Spec.ClaimRef != nil {
			if found.Nodes, err = i.nodesUsing(ctx, volume.Spec.ClaimRef); err != nil {
				return nil, err
			}
		}
		if len(found.Nodes) > 0 {
			local = append(local, found)
		}
	}
	return local, nil
}

// VolumesOpenedBy implements kube.Losses.
func (i Inspector) VolumesOpenedBy(ctx context.Context, secret string) (opened []kube.DriverVolume, err error) {
	volumes, err := i.Typed.CoreV1().PersistentVolumes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list volumes: %w", err)
	}
	wanted := corev1.SecretReference{Namespace: kube.SystemNamespace, Name: secret}
	for _, volume := range volumes.Items {
		if csi := volume.Spec.CSI; csi != nil && csi.NodePublishSecretRef != nil && *csi.NodePublishSecretRef == wanted {
			opened = append(opened, kube.DriverVolume{Name: volume.Name, Handle: csi.VolumeHandle, Claim: claimOf(&volume)})
		}
	}
	return opened, nil
}

// OnDisk reports whether a volume is a path on a node.
func OnDisk(volume *corev1.PersistentVolume) bool {
	return volume.Spec.Local != nil || volume.Spec.HostPath != nil
}

func claimOf(volume *corev1.PersistentVolume) string {
	if claim := volume.Spec.ClaimRef; claim != nil {
		return claim.Namespace + "/" + claim.Name
	}
	return ""
}

// boundNodes takes a driver's volume for local only if its affinity names the node. One that names a location outlives its nodes.
func boundNodes(affinity *corev1.NodeSelector, onDisk bool, nodes []metav1.PartialObjectMetadata) (names []string) {
	var named []string
	for _, term := range affinity.NodeSelectorTerms {
		for _, requirement := range slices.Concat(term.MatchExpressions, term.MatchFields) {
			if requirement.Operator == corev1.NodeSelectorOpIn {
				named = append(named, requirement.Values...)
			}
		}
	}
	selector := nodeaffinity.NewLazyErrorNodeSelector(affinity)
	for _, node := range nodes {
		if !onDisk && !slices.Contains(named, node.Name) {
			continue
		}
		// A term that cannot be read matches no node for the scheduler either.
		if matches, _ := selector.Match(&corev1.Node{ObjectMeta: node.ObjectMeta}); matches {
			names = append(names, node.Name)
		}
	}
	if !onDisk && len(names) > 1 {
		return nil // The driver serves it from several.
	}
	return names
}

// nodesUsing finds the data of a host path with no affinity: it is wherever the claim's pods run.
func (i Inspector) nodesUsing(ctx context.Context, claim *corev1.ObjectReference) (names []string, err error) {
	pods, err := i.Typed.CoreV1().Pods(claim.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("list the pods of %s: %w", claim.Namespace, err)
	}
	for _, pod := range pods.Items {
		uses := slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && v.PersistentVolumeClaim.ClaimName == claim.Name
		})
		owner := metav1.GetControllerOf(&pod)
		if onEveryNode := owner != nil && owner.Kind == "DaemonSet"; uses && !onEveryNode && pod.Spec.NodeName != "" {
			names = append(names, pod.Spec.NodeName)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
