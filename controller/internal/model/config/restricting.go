package config

import (
	"regexp"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// restriction is a key whose default allows more than some value of it does. With no value, as
// when its last item is commented out, nobody can tell whether its author meant all or nothing.
type restriction struct {
	// narrow is a value to suggest, and wide ends the sentence "remove the key ...".
	narrow, wide string
}

// restrictions is by path, with no indices.
var restrictions = map[string]restriction{
	"firewall.api_sources":             {"[] for nobody, or list the ranges", "to admit everyone"},
	"firewall.controller_sources":      {"the ranges that hkctl runs from", "to admit everyone"},
	"firewall.icmp":                    {"false", "to answer everyone's ping"},
	"firewall.restrict_outbound":       {"true", "to allow all outbound traffic"},
	"firewall.rules.direction":         {"in or out", "to let the traffic in"},
	"control_planes.public_ipv4":       {"false", "for a public address"},
	"control_planes.public_ipv6":       {"false", "for a public address"},
	"workers.public_ipv4":              {"false", "for a public address"},
	"workers.public_ipv6":              {"false", "for a public address"},
	"api.load_balancer.public":         {"false", "for a public address"},
	"ingress.load_balancer.public":     {"false", "for a public address"},
	"network.subnet":                   {"a range", "to use all of `cidr`"},
	"network.encryption":               {"true", "to leave pod traffic unencrypted"},
	"controller.exec":                  {"false", "to let every admin run commands on nodes"},
	"rollout.window":                   {"its `start` and `end`", "to allow unattended work at any time"},
	windowDays:                         {"the days, such as [sat, sun]", "for every day"},
	"control_planes.delete_protection": {"true", "for no protection"},
	"workers.delete_protection":        {"true", "for no protection"},
	"delete_protection.cluster":        {"true", "for no protection"},
	"delete_protection.load_balancers": {"true", "for no protection"},
	"delete_protection.volumes":        {"true", "for no protection"},
	"delete_protection.floating_ips":   {"true", "for no protection"},
}

// windowDays is the one list of which an empty one would mean all, too.
const windowDays = "rollout.window.days"

var indices = regexp.MustCompile(`\[\d+\]`)

func (d *document) refuseEmptyRestriction(at place) {
	if at.Kind != yamldoc.Null && (at.path != windowDays || at.Kind != yamldoc.List || len(at.Items) > 0) {
		return
	}
	if r, restricts := restrictions[indices.ReplaceAllString(at.path, "")]; restricts {
		at.Node = &yamldoc.Node{Line: int(d.lineOf(at.path))}
		d.refuse(at, finding.FileValue, "Write "+r.narrow+"; or remove the key "+r.wide+".", "%s has no value, and would restrict nothing", at.path)
	}
}
