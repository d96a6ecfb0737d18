package restore

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"filippo.io/age"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Copy returns the record of a second cluster, whose ID and CA are those of fresh. It lists what is carried over,
// so that nothing that names the first cluster's resources or people can come along.
func Copy(first *record.View, fresh *home.Cluster, key *age.X25519Identity, author string) (*hkctlv1.Record, error) {
	text, err := specOfCopy(first.Current().GetSpec(), fresh.Name)
	if err != nil {
		return nil, err
	}
	was, secrets := first.Current(), first.GetSecrets()
	second := &hkctlv1.Record{
		Format: record.Format, Sequence: 1, Attempt: 1, ClusterId: fresh.ID, Name: fresh.Name,
		Secrets: &hkctlv1.Secrets{
			CaCertificate: []byte(fresh.CA), CaKey: []byte(fresh.Setup.CAKey), BackupKey: key.String(), RecordKey: pki.NewSealKey(),
			// Only these open the snapshot. They are rotated once it runs.
			K3SServerPassword: secrets.GetK3SServerPassword(), K3SAgentPassword: secrets.GetK3SAgentPassword(),
		},
		Revisions: []*hkctlv1.Revision{{
			Number: 1, Spec: text, K3S: was.GetK3S(), Images: was.GetImages(), TokenEpoch: was.GetTokenEpoch(), Author: author, Time: timestamppb.Now(),
		}},
		Founding: &hkctlv1.Founding{K3SCaHash: first.GetFounding().GetK3SCaHash(), KubeSystemUid: first.GetFounding().GetKubeSystemUid()},
		Recovery: &hkctlv1.Recovery{Copy: true, Moved: true, AwaitsBackup: true},
	}
	record.QueueRotation(second, author, hkctlv1.RotationStep_ROTATION_STEP_K3S_TOKENS)
	record.QueueK3sCARotation(second, author)
	return second, nil
}

// specOfCopy drops the settings that name something of the first cluster's.
func specOfCopy(text []byte, name string) ([]byte, error) {
	// Wherever a manifest or a chart's values have it, the annotation would take the first cluster's load balancer.
	c, err := spec.Unmarshal(bytes.ReplaceAll(text, []byte(kube.BalancerName), []byte("hkctl/former-load-balancer-name")))
	if err != nil {
		return nil, err
	}
	c.Name, c.API.Hostname, c.Ingress.LoadBalancer.Hostname, c.Network.Existing = name, "", "", ""
	// A drill must page nobody, and its heartbeat would hide the first cluster's death.
	c.Notify, c.Heartbeat = nil, nil
	// A vSwitch joins one network, and with Robot's credentials the copy's load balancers could target the first cluster's servers.
	if c.Network.VSwitch != nil {
		c.Workers = slices.DeleteFunc(c.Workers, func(p spec.Pool) bool { return p.External })
	}
	c.Network.VSwitch, c.Robot = nil, nil
	// k3s prunes the whole folder that it uploads its own snapshots to.
	uploads := func(key string, _ spec.K3sValue) bool { return strings.HasPrefix(key, "etcd-s3") }
	maps.DeleteFunc(c.K3s.ServerConfig, uploads)
	for _, pool := range c.PoolsByPath() {
		maps.DeleteFunc(pool.K3sConfig, uploads)
		pool.FloatingIP, pool.FloatingIPs = pool.HasFloatingIP(), nil
	}
	var found finding.List
	for _, problem := range rules.Check(c) {
		// What else a later release refuses is not the new name's fault.
		if finding.FileName.Is(problem.Finding) || strings.HasSuffix(problem.Finding.GetPath(), ".public_ipv4") {
			found = append(found, problem.Finding)
		}
	}
	if found.HasError() {
		return nil, found.Err()
	}
	return spec.Marshal(c)
}

// LeftOut returns the changes that say what a copy lacks of the first cluster's external machines.
func LeftOut(first *spec.Cluster) []*hkctlv1.Change {
	p := planner{new(hkctlv1.Plan)}
	if first.Robot != nil {
		p.add(live, "setting", "robot", "left out, so the copy cannot reach the first cluster's dedicated servers")
	}
	if first.Network.VSwitch != nil {
		p.add(live, "setting", "network.vswitch", "left out, since a vSwitch joins only one network")
		for _, pool := range first.ExternalPools() {
			p.add(live, "setting", "workers."+pool.Name, "left out with the vSwitch; pods that need this pool stay Pending")
		}
	}
	return p.GetChanges()
}
