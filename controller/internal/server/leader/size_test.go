package leader

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// The plan refuses a cluster by these estimates, so one that it accepts must fit.
func TestAsManyNodesAsAPlanAcceptsFitTheSecret(t *testing.T) {
	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	hash := func() []byte {
		sum := make([]byte, 32)
		_, _ = source.Read(sum) // It cannot fail.
		return sum
	}
	at := func() *timestamppb.Timestamp {
		return timestamppb.New(time.Unix(1_800_000_000, random.Int64N(int64(365*24*time.Hour))))
	}
	r := &hkctlv1.Record{Nodes: map[string]*hkctlv1.NodeRecord{}, Slots: map[string]*hkctlv1.Slot{}, Rollout: new(hkctlv1.Rollout)}
	for i := range (record.MaxSharedBytes - record.BaseBytes) / (record.NodeBytes + record.VolumeBytes) {
		name, volume, address := fmt.Sprintf("prod-burst-%016x", random.Uint64()), 1e8+random.Int64N(1e7), random.Uint32()
		r.Nodes[name] = &hkctlv1.NodeRecord{
			Name: name, Pool: "burst", Revision: 7, TokenHashes: [][]byte{hash()}, RequestedAt: at(), JoinedAt: at(),
			Enrolment: &hkctlv1.Enrolment{KeyHash: hash(), Time: at()},
			Server: &hkctlv1.Server{
				Id: 1e8 + random.Int64N(1e7), Type: "cx33", Location: "fsn1", CreatedAt: at(),
				PublicIpv4: fmt.Sprintf("%d.%d.%d.%d", address>>24, byte(address>>16), byte(address>>8), byte(address)),
				PublicIpv6: fmt.Sprintf("2a01:4f8:%x:%x::/64", random.IntN(1<<16), random.IntN(1<<16)),
				Volumes:    []*hkctlv1.Volume{{Id: volume, Name: "data", Device: fmt.Sprint("/dev/disk/by-id/scsi-0HC_Volume_", volume)}},
			},
		}
		slot := &hkctlv1.Slot{Pool: "burst", Number: uint32(i), Location: "fsn1", Volumes: []*hkctlv1.Volume{{Id: volume, Name: "data", SizeGb: 100, Location: "fsn1"}}}
		r.Nodes[name].Slot, r.Slots[fmt.Sprint("burst/", i)] = slot.GetNumber(), slot
		r.Peers, r.Rollout.Tasks = append(r.Peers, address), append(r.Rollout.Tasks, &hkctlv1.Task{Node: name, ToRevision: uint64(i % 2)})
	}
	packed, err := new(secret).encode(r)
	if err != nil || len(packed) > record.MaxSharedBytes-record.BaseBytes {
		t.Errorf("%d nodes take %d KiB: %v", len(r.Nodes), len(packed)>>10, err)
	}
	t.Logf("%d bytes a node", len(packed)/len(r.Nodes))
}
