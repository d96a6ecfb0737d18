package kubeclient

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/proto/version"
)

const (
	inventoryLabel  = "hkctl/inventory"
	inventoryKey    = "inventory.json"
	inventoryFormat = 1
)

// inventory is what a manifest may have put in the cluster. It is a Secret, since its fingerprint is a hash of Secrets too.
type inventory struct {
	Format      int           `json:"format"`
	Name        string        `json:"name"`
	Fingerprint string        `json:"fingerprint,omitempty"`
	Objects     []kube.Object `json:"objects"`
	Kept        []kube.Object `json:"kept,omitempty"`
}

// inventoryName is a hash, since a manifest's name may be any path.
func inventoryName(manifest string) string {
	sum := sha256.Sum256([]byte(manifest))
	return fmt.Sprintf("hkctl-manifest-%x", sum[:10])
}

func readInventory(secret string, data []byte) (inventory, error) {
	const startAfresh = "delete it to have its manifest applied afresh"
	// The format comes first: a newer one may have another shape, and is not to be deleted.
	var head struct{ Format int }
	var stored inventory
	err := json.Unmarshal(data, &head)
	if err == nil {
		format := version.Format{Of: "the Secret " + secret, Newest: inventoryFormat, IfNewer: "apply with a newer hkctl", IfNone: startAfresh}
		if err := format.Check(head.Format); err != nil {
			return stored, err
		}
		err = json.Unmarshal(data, &stored)
	}
	if err != nil {
		return stored, fmt.Errorf("read the Secret %s: %w; %s", secret, err, startAfresh)
	}
	return stored, nil
}

func (c *cluster) ListManifests(ctx context.Context) ([]kube.Manifest, error) {
	secrets, err := c.typed.CoreV1().Secrets(kube.SystemNamespace).List(ctx, metav1.ListOptions{LabelSelector: inventoryLabel})
	if err != nil {
		return nil, fmt.Errorf("list the applied manifests: %w", err)
	}
	var manifests []kube.Manifest
	for _, secret := range secrets.Items {
		stored, err := readInventory(secret.Name, secret.Data[inventoryKey])
		if err != nil {
			return nil, err
		}
		manifests = append(manifests, kube.Manifest{Name: stored.Name, Fingerprint: stored.Fingerprint, Objects: stored.Objects, Kept: stored.Kept})
	}
	slices.SortFunc(manifests, func(a, b kube.Manifest) int { return strings.Compare(a.Name, b.Name) })
	return manifests, nil
}

// inventories returns the objects of the named manifest, and those that the other manifests have.
func (c *cluster) inventories(ctx context.Context, name string) (own, others []kube.Object, err error) {
	manifests, err := c.ListManifests(ctx)
	for _, m := range manifests {
		if m.Name == name {
			own = slices.Concat(m.Objects, m.Kept)
		} else {
			others = append(others, m.Objects...)
		}
	}
	return own, others, err
}

func (c *cluster) record(ctx context.Context, m kube.Manifest) error {
	data, err := json.Marshal(inventory{Format: inventoryFormat, Name: m.Name, Fingerprint: m.Fingerprint, Objects: m.Objects, Kept: m.Kept})
	if err != nil {
		return fmt.Errorf("record the manifest %s: %w", m.Name, err)
	}
	secret := applycorev1.Secret(inventoryName(m.Name), kube.SystemNamespace).
		WithLabels(map[string]string{inventoryLabel: "manifest"}).WithData(map[string][]byte{inventoryKey: data})
	_, err = c.typed.CoreV1().Secrets(kube.SystemNamespace).Apply(ctx, secret, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	return failed("record the manifest", m.Name, err)
}

func (c *cluster) ForgetManifest(ctx context.Context, name string) error {
	return c.DeleteSecret(ctx, kube.SystemNamespace, inventoryName(name))
}
