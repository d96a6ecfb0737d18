package draft

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// SetName takes the cluster's name.
func (d *Draft) SetName(v setting.Value, byDefault string) {
	name := cmp.Or(v.Word(), byDefault)
	if d.Name = rules.MendName(name); d.Name == "" && name != "" {
		v.Note(finding.ImportInvalid, "the cluster name %s has no letter or digit that a node's name can hold", yamldoc.Quote(name))
	} else if d.Name != name {
		v.Note(finding.ImportMended, "the cluster name %s cannot start a node's name, so it is now %q", yamldoc.Quote(name), d.Name)
	}
}

// Add adds a pool under the nearest name that is valid and free.
func (d *Draft) Add(from setting.Value, role spec.Role, p spec.Pool) {
	// Room for the dash before the pool's name, and for the number or the group's suffix after it.
	room := spec.MaxServerName - len(d.Name) - len("--9999")
	if p.Autoscaled() {
		room = spec.MaxNodeGroupName - len(d.Name) - len("--") - spec.ShortIDLength
	}
	base, given := cmp.Or(rules.MendName(p.Name), string(role)), p.Name
	for n, suffix := 2, ""; ; n, suffix = n+1, "-"+strconv.Itoa(n) {
		p.Name = strings.TrimRight(base[:min(len(base), max(room-len(suffix), 1))], "-") + suffix
		if _, taken := d.Pool(p.Name); !taken && p.Name != spec.NATPool && p.Name != spec.TemporaryNATPool {
			break
		}
	}
	if p.Name != given && given != "" {
		from.Note(finding.ImportMended, "the pool name %s is now %q, since it must be unique and fit into a node's name", yamldoc.Quote(given), p.Name)
	}
	if len(d.ControlPlanes)+len(d.Workers) >= maxPools {
		d.In.Note(finding.ImportInvalid, "there are over %d pools", maxPools)
	} else if role == spec.RoleControlPlane {
		d.ControlPlanes = append(d.ControlPlanes, p)
	} else {
		d.Workers = append(d.Workers, p)
	}
}

// maxPools is far more than kube-hetzner's address plan or anyone's patience allows.
const maxPools = 256

// LeaveOut reports a pool with no servers, whose other fields are often nonsense.
func LeaveOut(pool setting.Value) {
	name := ""
	if v := pool.Get("name"); v.Is(yamldoc.Scalar) && v.Known() {
		name = " " + yamldoc.Quote(v.Text())
	}
	pool.Skip().Note(finding.ImportNotNeeded, "not needed: the pool%s at %s has no servers", name, pool.Path())
}

// Required reads a type or a location that has no default.
func Required(v setting.Value) string {
	if !v.Set() {
		v.Note(finding.ImportInvalid, "%s is missing", v.Path())
	}
	return v.Lower()
}

var withdrawn = regexp.MustCompile(`^(cx)([1-5])[12](?:-ceph)?$|^(cpx)([1-5])1$|^(ccx)([1-6])[12]$`)

// ServerType reads a server type, and names the successor of one that is no longer sold in a location.
// The choice changes the price, so it is left to the user.
func ServerType(v setting.Value, location string) string {
	name := Required(v)
	match := withdrawn.FindStringSubmatch(name)
	if match == nil || match[3] != "" && strings.HasPrefix(rules.ZoneOf(location), "us-") {
		return name
	}
	size, _ := strconv.Atoi(match[2] + match[4] + match[6])
	successor := fmt.Sprintf("ccx%d3", size)
	if match[1] != "" {
		successor = fmt.Sprintf("cx%d3", max(size, 2))
	} else if match[3] != "" {
		successor = fmt.Sprintf("cpx%d2", size+1) // The first to have as many cores.
	}
	v.Note(finding.ImportChoose, "the server type %s has been withdrawn; its successor is %s", name, successor).
		Fix = fmt.Sprintf("Replace %s with %s, or with another type that `hkctl plan` accepts.", name, successor)
	return name
}
