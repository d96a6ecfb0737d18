package leader

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record/recordtest"
	"github.com/hkctl/hkctl/controller/kube"
)

// oneSecret is a cluster that holds nothing else.
type oneSecret struct {
	kube.Cluster
	held kube.Secret
}

func (c *oneSecret) GetSecret(_ context.Context, namespace, name string) (kube.Secret, error) {
	if namespace != c.held.Namespace || name != c.held.Name {
		return kube.Secret{}, kube.ErrNotFound
	}
	return c.held, nil
}

func TestReleasedSecretIsAdoptedWhole(t *testing.T) {
	cluster := new(oneSecret)
	data, err := os.ReadFile("testdata/dadc4d0/record-secret-v1.json")
	empty, openErr := store.Open(store.InFolder(t.TempDir()))
	if err := errors.Join(err, openErr, json.Unmarshal(data, &cluster.held)); err != nil {
		t.Fatal(err)
	}
	defer empty.Close()
	shared := &clusterstate.Shared{Store: empty, Observed: observed.New()}
	shared.SetSelf("prod-cp-1")
	shared.Observed.SetKubernetes(cluster, nil)

	if err := (&secret{Shared: shared}).pull(t.Context()); err != nil || shared.Store.View() == nil {
		t.Fatalf("no record was adopted: %v", err)
	}
	recordtest.CheckWhole(t, shared.Store.View().Record)
	if !(Election{Shared: shared}).RecordIsShared(t.Context(), shared.Store.View().GetSequence()) {
		t.Error("the controller that wrote the Secret does not know it for its own")
	}
}
