package kubeclient

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
)

func TestSeparateLeavesNothingThatLeadsToTheFirstCluster(t *testing.T) {
	named := func(namespace, name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Annotations: map[string]string{
			kube.BalancerName: name, "pv.kubernetes.io/bind-completed": "yes", "owner": "shop",
		}}
	}
	volume := func(name, driver string) *corev1.PersistentVolume {
		source := corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: driver}}
		return &corev1.PersistentVolume{ObjectMeta: named("", name), Spec: corev1.PersistentVolumeSpec{PersistentVolumeSource: source}}
	}
	claim := func(name, volume string) *corev1.PersistentVolumeClaim {
		return &corev1.PersistentVolumeClaim{ObjectMeta: named("shop", name), Spec: corev1.PersistentVolumeClaimSpec{VolumeName: volume}}
	}
	typed := fake.NewClientset(
		&corev1.Service{ObjectMeta: named("shop", "front"), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer}},
		&corev1.Service{ObjectMeta: named("shop", "inner")},
		volume("hetzner", hetznerDriver), volume("nfs", "nfs.csi.k8s.io"), claim("data", "hetzner"), claim("pending", ""), claim("shared", "nfs"),
		&storagev1.VolumeAttachment{ObjectMeta: named("", "attached"), Spec: storagev1.VolumeAttachmentSpec{Attacher: hetznerDriver}},
	)
	gateways := schema.GroupVersionResource{Group: pins.GatewayGroup, Version: "v1", Resource: "gateways"}
	untyped := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{gateways: "GatewayList"})
	gateway, _ := parse([]byte("{apiVersion: " + kube.GatewayAPIVersion + ", kind: Gateway, metadata: {name: front, namespace: shop}, " +
		"spec: {infrastructure: {annotations: {owner: shop, " + kube.BalancerName + ": front}}}}"))
	if err := untyped.Tracker().Create(gateways, gateway[0], "shop"); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if err := (&cluster{typed: typed, untyped: untyped}).Separate(t.Context(), kube.Separation{ClusterID: "second"}); err != nil {
			t.Fatal(err)
		}
	}

	all := metav1.ListOptions{} // The fake's lists do not fail.
	services, _ := typed.CoreV1().Services("shop").List(t.Context(), all)
	claims, _ := typed.CoreV1().PersistentVolumeClaims("shop").List(t.Context(), all)
	volumes, _ := typed.CoreV1().PersistentVolumes().List(t.Context(), all)
	attachments, _ := typed.StorageV1().VolumeAttachments().List(t.Context(), all)
	if len(services.Items) != 2 || len(claims.Items) != 3 || len(volumes.Items) != 1 || volumes.Items[0].Name != "nfs" || len(attachments.Items) != 0 {
		t.Fatalf("left: %v, %v, %v and %v", services.Items, claims.Items, volumes.Items, attachments.Items)
	}
	separated, _ := untyped.Resource(gateways).Namespace("shop").Get(t.Context(), "front", metav1.GetOptions{})
	if left, _, _ := unstructured.NestedStringMap(separated.Object, "spec", "infrastructure", "annotations"); len(left) != 1 || left["owner"] != "shop" {
		t.Errorf("the Gateway gives its Service %v", left)
	}
	for _, s := range services.Items {
		if stays := s.Name == "inner"; (s.UID == types.UID(s.Name)) != stays || (s.Annotations[kube.BalancerName] != "") != stays || s.Annotations["owner"] != "shop" {
			t.Errorf("the Service is %+v", s.ObjectMeta)
		}
	}
	for _, c := range claims.Items {
		if stays := c.Name == "shared"; (c.UID == types.UID(c.Name)) != stays || (c.Spec.VolumeName+c.Annotations["pv.kubernetes.io/bind-completed"] != "") != stays {
			t.Errorf("the claim is %+v", c)
		}
	}
}
