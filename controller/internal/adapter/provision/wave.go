package provision

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// AdvanceWave moves a wave's state on, but never back, and returns it. WaveUnknown only reads it.
func AdvanceWave(ctx context.Context, client *hetznerapi.Client, keyID int64, wave hetznerdata.Wave, to hetznerdata.WaveState) (hetznerdata.WaveState, error) {
	key, _, err := client.API.SSHKey.GetByID(ctx, keyID)
	if err != nil || key == nil {
		return hetznerdata.WaveUnknown, hetznerapi.Explain(orMissing(err), "read SSH key %d", keyID)
	}
	state := hetznerdata.WaveState(key.Labels[wave.StateLabel()])
	if to == state || to == hetznerdata.WaveUnknown || state == hetznerdata.WaveClosed {
		return state, nil
	}
	labels := map[string]string{}
	maps.Copy(labels, key.Labels)
	labels[wave.StateLabel()] = string(to)
	_, _, err = client.API.SSHKey.Update(ctx, key, hcloud.SSHKeyUpdateOpts{Labels: labels})
	return to, hetznerapi.Explain(err, "label SSH key %q", key.Name)
}

// Unclaimed returns a test for those of a cluster's servers that still wait for a first controller:
// their wave is open, or is that of the server named first, which is about to be claimed.
func Unclaimed(ctx context.Context, client *hetznerapi.Client, clusterID string, servers []*hetznerapi.Server, first string) (func(*hetznerapi.Server) bool, error) {
	var own hetznerdata.Wave
	if i := slices.IndexFunc(servers, func(s *hetznerapi.Server) bool { return s.Name == first }); i >= 0 {
		own = hetznerdata.Wave(servers[i].Labels[hetznerdata.LabelWave])
	}
	var keys []*hcloud.SSHKey
	var err error
	if slices.ContainsFunc(servers, func(s *hetznerapi.Server) bool { return hetznerdata.WaveOf(s) != "" && hetznerdata.WaveOf(s) != own }) {
		keys, err = client.API.SSHKey.AllWithOpts(ctx, hcloud.SSHKeyListOpts{ListOpts: hetznerapi.Labelled(hetznerdata.Selector(clusterID))})
	}
	return func(s *hetznerapi.Server) bool {
		wave := hetznerdata.WaveOf(s)
		isOpen := func(key *hcloud.SSHKey) bool { return key.Labels[wave.StateLabel()] == string(hetznerdata.WaveOpen) }
		return wave != "" && (wave == own || slices.ContainsFunc(keys, isOpen))
	}, hetznerapi.Explain(err, "list SSH keys")
}

// deletionLimit is how long DeleteAndAwait waits.
const deletionLimit = 10 * time.Minute

// DeleteAndAwait is DeleteServer, and returns once the server's name is free.
func DeleteAndAwait(ctx context.Context, client *hetznerapi.Client, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	if err := DeleteServer(ctx, client, n, approval); err != nil {
		return err
	}
	pauses := sleep.Doubling(2*time.Second, 30*time.Second)
	for deadline := time.Now().Add(deletionLimit); time.Now().Before(deadline); {
		if err := sleep.OrFail(ctx, pauses.NextBackOff()); err != nil {
			return err
		}
		if server, err := client.Server(ctx, n.GetServer().GetId()); err != nil || server == nil {
			return err
		}
	}
	return finding.HetznerUnavailable.Errorf("the server %s still exists %s after its deletion", n.GetName(), deletionLimit)
}
