package draft

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// AddExternal adds a pool of machines that the other tool reached over SSH.
func (d *Draft) AddExternal(from setting.Value, p spec.Pool) {
	p.External = true
	before := len(d.Workers)
	if d.Add(from, spec.RoleWorker, p); len(d.Workers) > before {
		name := d.Workers[before].Name
		from.Note(finding.ImportChoose, "the pool %s is external, and starts empty: hkctl uses no SSH, so each machine joins by invitation", name).
			Fix = "After the apply, uninstall k3s from each machine and run `hkctl node invite " + name + " NAME`. For a Robot server, NAME is its name in Robot."
	}
}

// SetRobot takes Robot's credentials, of which a cluster has one pair.
func (d *Draft) SetRobot(user, password setting.Value) {
	if d.Robot != nil {
		d.Remember(password, "robot_password")
		user.Skip()
		password.Skip()
		return
	}
	d.Robot = &spec.Robot{User: d.Secret(user, "robot_user"), Password: d.Secret(password, "robot_password")}
}

// fitExternal changes what would keep external machines from joining.
func (d *Draft) fitExternal() {
	n := &d.Network
	if n.Private == spec.Off {
		n.VSwitch = nil
	}
	if len(d.ExternalPools()) == 0 {
		return
	}
	if n.NativeRouting {
		n.NativeRouting = false
		d.In.Note(finding.ImportMended, "Hetzner's network cannot route to the pods of external nodes, so Cilium uses a tunnel")
	}
	for i := range d.ControlPlanes {
		if p := &d.ControlPlanes[i]; p.PublicIPv4 == spec.Off {
			p.PublicIPv4 = spec.Unset
			d.In.Note(finding.ImportChoose, "external machines dial the control planes' public addresses, so the pool %s now has them", p.Name).
				Fix = "Limit who reaches them with `firewall.api_sources` and `firewall.controller_sources`."
		}
	}
}
