package leader

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hostfs"
	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/adapter/store"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// secretsOnly is a cluster that holds Secrets by name.
type secretsOnly struct {
	kube.Cluster
	held map[string]kube.Secret
}

func (c *secretsOnly) GetSecret(_ context.Context, _, name string) (kube.Secret, error) {
	if found, ok := c.held[name]; ok {
		return found, nil
	}
	return kube.Secret{}, kube.ErrNotFound
}

func (c *secretsOnly) PutSecret(_ context.Context, s kube.Secret) (kube.Secret, error) {
	c.held[s.Name] = s
	return s, nil
}

func (c *secretsOnly) SecretNames(context.Context, string, string) ([]string, error) {
	return slices.Collect(maps.Keys(c.held)), nil
}

func (c *secretsOnly) DeleteSecret(_ context.Context, _, name string) error {
	delete(c.held, name)
	return nil
}

// reader returns the Secret as a controller with no record sees it, whose agent has written some keys.
func (c *secretsOnly) reader(t *testing.T, keys ...pki.SealKey) *secret {
	empty, err := store.Open(store.InFolder(t.TempDir()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { empty.Close() })
	shared, file := &clusterstate.Shared{Store: empty, Observed: observed.New()}, new(fstest.MapFile)
	shared.Observed.SetKubernetes(c, nil)
	for _, key := range keys {
		file.Data = fmt.Appendf(file.Data, "%x\n", []byte(key))
	}
	return &secret{Shared: shared, files: hostfs.Files{Root: fstest.MapFS{layout.RecordKeysPath[1:]: file}}}
}

func TestReleasedSecretIsSealedAndTakesAnotherKey(t *testing.T) {
	var released kube.Secret
	data, err := os.ReadFile("testdata/dadc4d0/record-secret-v1.json")
	if err := errors.Join(err, json.Unmarshal(data, &released)); err != nil {
		t.Fatal(err)
	}
	cluster := &secretsOnly{held: map[string]kube.Secret{secretName: released}}
	writer := cluster.reader(t)
	if err := writer.pull(t.Context()); err != nil {
		t.Fatal(err)
	}
	writer.Store.SetCommit(func(_, next *hkctlv1.Record) error { return writer.push(t.Context(), next) })
	update := func(change func(*hkctlv1.Record)) {
		t.Helper()
		if err := writer.Store.Update(t.Context(), func(r *hkctlv1.Record) error { change(r); return nil }); err != nil {
			t.Fatal(err)
		}
	}
	first, second := pki.NewSealKey(), pki.NewSealKey()

	update(func(r *hkctlv1.Record) { r.Format, r.Secrets.NextRecordKey = record.Format, first })
	if plain, err := decode(cluster.held[secretName].Data[plainKey]); err != nil || len(record.RecordKeys(plain)) > 0 {
		t.Fatalf("the first key went through Kubernetes: %v", err)
	}
	unsealed := maps.Clone(cluster.held)

	for _, key := range []pki.SealKey{first, second} {
		update(func(r *hkctlv1.Record) { r.Secrets.RecordKey, r.Secrets.NextRecordKey = key, nil })
		if len(cluster.held) != len(unsealed) {
			t.Errorf("Kubernetes has %d Secrets, and had %d", len(cluster.held), len(unsealed))
		}
		for name, held := range cluster.held {
			if held.Data[plainKey] != nil || bytes.Contains(held.Data[partKey], []byte("control_planes")) {
				t.Errorf("%s can still be read", name)
			}
		}
		newcomer := cluster.reader(t, pki.NewSealKey(), key)
		if err := newcomer.pull(t.Context()); err != nil || !proto.Equal(newcomer.Store.View().Record, writer.Store.View().Record) {
			t.Fatalf("a new controller did not get the whole record: %v", err)
		}
	}
	if err := cluster.reader(t, first).pull(t.Context()); err == nil {
		t.Error("the old key still opens the record")
	}

	forged := unsealed[secretName]
	forged.Data[sequenceKey] = []byte("99999999999999")
	cluster.held[secretName] = forged
	if err := writer.pull(t.Context()); err == nil || !strings.Contains(err.Error(), "not sealed") {
		t.Errorf("a record that is not sealed was taken: %v", err)
	}
}
