package restore

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/plan"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	create  = hkctlv1.Disruption_DISRUPTION_CREATE
	live    = hkctlv1.Disruption_DISRUPTION_LIVE
	restart = hkctlv1.Disruption_DISRUPTION_RESTART
	reboot  = hkctlv1.Disruption_DISRUPTION_REBOOT
	replace = hkctlv1.Disruption_DISRUPTION_REPLACE
	remove  = hkctlv1.Disruption_DISRUPTION_DELETE
)

type planner struct{ *hkctlv1.Plan }

func (p planner) add(disruption hkctlv1.Disruption, kind, name, format string, args ...any) *hkctlv1.Change {
	change := &hkctlv1.Change{Disruption: disruption, Kind: kind, Name: name, Detail: fmt.Sprintf(format, args...)}
	p.Changes = append(p.Changes, change)
	return change
}

func (p planner) data(cluster, backup string) *hkctlv1.Change {
	return p.add(replace, "etcd", cluster, "Kubernetes' data becomes that of %s", backup)
}

// InPlace returns the plan of a restore on the cluster's own control planes.
func InPlace(status *hkctlv1.ClusterStatus, backup string) *hkctlv1.Plan {
	p := planner{new(hkctlv1.Plan)}
	p.data(status.GetName(), backup).Lines = []string{"what Kubernetes has stored since is lost; the cluster file and the credentials stay"}
	for _, n := range status.GetNodes() {
		switch n.GetRole() {
		case hkctlv1.Role_ROLE_CONTROL_PLANE:
			p.add(restart, plan.KindServer, n.GetName(), "k3s stops until etcd is restored; powered off if it does not answer, replaced if it is gone")
		case hkctlv1.Role_ROLE_WORKER:
			p.add(restart, plan.KindServer, n.GetName(), "k3s restarts; it reboots if it joined after the backup")
		}
	}
	return p.Plan
}

// OntoNewServers returns the plan of a restore from a record. Own is the key hash of the credential that makes it.
func OntoNewServers(view *record.View, survey Survey, backup string, own []byte) (*hkctlv1.Plan, error) {
	p, name := planner{new(hkctlv1.Plan)}, view.GetName()
	if survey.Moved {
		first, err := plan.Make(plan.Input{Wanted: view.Current()})
		if err != nil {
			return nil, err
		}
		p.Changes = slices.DeleteFunc(first.GetChanges(), func(c *hkctlv1.Change) bool {
			return !slices.Contains([]string{"network", "subnet", "firewall", "ssh-key", "load-balancer", "pool"}, c.GetKind())
		})
	}
	p.infrastructure(survey.Drift, view.Current().GetNumber())
	if err := p.servers(view, survey); err != nil {
		return nil, err
	}
	p.holdings(survey.Holdings)
	data := p.data(name, backup)
	if survey.Moved {
		data.Lines = append(data.Lines, "each Service of type LoadBalancer gets a new load balancer")
	}
	data.Lines = append(data.Lines, missing(view.Record, survey.Holdings)...)
	if view.GetRecovery().GetCopy() {
		data.Lines = append(data.Lines, "each claim on a Hetzner volume gets a new, empty one", "k3s's tokens and CAs are then rotated",
			"`notify` and `heartbeat` are left out, so it alerts nobody",
			"its pods run with the first cluster's Secrets, so they reach whatever outside service those open")
	}
	for _, c := range view.GetCredentials() {
		if !bytes.Equal(c.GetKeyHash(), own) {
			p.add(remove, "credential", c.GetName(), "it may have been revoked since; `hkctl access grant` makes a new one")
		}
	}
	return p.Plan, nil
}

// missing names what the backup's slots own, and the project no longer has.
func missing(r *hkctlv1.Record, held hetznerdata.Holdings) (lines []string) {
	for _, slot := range node.SortedSlots(r) {
		for _, volume := range slot.GetVolumes() {
			if held.DeletedVolumes[volume.GetId()] {
				lines = append(lines, fmt.Sprintf("the volume %s (%d) of pool %s is not in this project, and no backup has its files", volume.GetName(), volume.GetId(), slot.GetPool()))
			}
		}
		if ip := slot.GetFloatingIp(); held.DeletedFloatingIPs[ip.GetId()] {
			lines = append(lines, fmt.Sprintf("the floating IP %s of pool %s is not in this project, so that address does not come back", ip.GetAddress(), slot.GetPool()))
		}
	}
	return lines
}

func (p planner) infrastructure(drift []*hkctlv1.Change, revision uint64) {
	for _, change := range drift {
		switch {
		case change.GetDetail() == provision.CreateDetail:
			p.add(create, change.GetKind(), change.GetName(), "it no longer exists")
		case change.GetKind() == "server-setting":
			p.add(live, change.GetKind(), change.GetName(), "%s", change.GetDetail())
		default:
			f := finding.RestoreLeft.Newf("the %s %s stays as it is, although revision %d says otherwise", change.GetKind(), change.GetName(), revision)
			f.Evidence = []string{"an apply of that revision would: " + change.GetDetail()}
			p.Findings = append(p.Findings, f)
		}
	}
}

// servers plans the record as the new controller will have it, once it has looked at Hetzner.
func (p planner) servers(view *record.View, survey Survey) error {
	after := record.Clone(view.Record)
	node.ForgetAbsent(after, func(n *hkctlv1.NodeRecord) bool {
		return slices.ContainsFunc(survey.Servers, func(s *hetznerdata.Server) bool { return s.GetId() == n.GetServer().GetId() })
	})
	node.ForgetDeleted(after, survey.Holdings.DeletedVolumes, survey.Holdings.DeletedFloatingIPs)
	node.TakeBack(after, view.Spec, survey.Servers, view.Current().GetNumber(), time.Now())
	made, err := plan.Make(plan.Input{Record: after, Wanted: view.Current(), Prices: survey.Prices})
	if err != nil {
		return err
	}
	for _, change := range made.GetChanges() {
		if change.GetKind() == plan.KindServer && change.GetDisruption() == create {
			p.Changes = append(p.Changes, change)
		}
	}
	if len(survey.Servers) == 0 {
		plan.NoteWave(p.Changes, "servers")
	} else {
		plan.NoteWave(p.Changes, "control planes")
	}
	if survey.Moved {
		p.Cost = made.GetCost()
	}
	for _, n := range view.SortedNodes() {
		switch {
		case !node.IsExternal(n) || node.IsGone(n):
		case survey.Moved:
			p.add(remove, plan.KindNode, n.GetName(), "an external machine is not carried over; invite it again, after `hk-agent leave` on it unless a destroy has cleaned it")
		default:
			p.add(restart, plan.KindNode, n.GetName(), "it may have been removed since, so it is taken back only after `hkctl node approve %s`", n.GetName())
		}
	}
	for _, server := range survey.Servers {
		n := after.GetNodes()[server.Name]
		_, described := view.Spec.Pool(n.GetPool())
		switch {
		case n != nil && !node.RunsK3s(n):
			p.add(live, plan.KindServer, server.Name, "taken back")
		case n != nil && !described:
			p.add(live, plan.KindServer, server.Name, "taken back, and left as it is until an apply has its pool %s", n.GetPool())
		case view.Node(server.Name) == nil:
			p.add(reboot, plan.KindServer, server.Name, "taken back; it is newer than the backup")
		default:
			p.add(restart, plan.KindServer, server.Name, "taken back; it reboots if it joined after the backup")
		}
	}
	return nil
}

func (p planner) holdings(held hetznerdata.Holdings) {
	for _, volume := range held.Volumes {
		p.add(live, "volume", volume.Name, "taken back, with its data")
	}
	for _, ip := range held.FloatingIPs {
		p.add(live, "floating-ip", ip.Address, "taken back")
	}
	for _, ip := range held.PrimaryIPs {
		p.add(live, "primary-ip", ip.Address, "taken back")
	}
	for _, balancer := range held.Balancers {
		p.add(live, "load-balancer", balancer.Name, "taken back")
	}
}
