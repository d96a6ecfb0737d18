package draft

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// SetVersion takes a k3s channel or release, and names the successor of one past its end of life.
func (d *Draft) SetVersion(v setting.Value, version string) {
	version = cmp.Or(rules.MendK3sVersion(version), version)
	d.K3s.Version = version
	if minor := rules.K3sMinor(version); minor > 0 && minor < rules.OldestMinor {
		v.Note(finding.ImportChoose, "k3s %s is past its end of life; its successor is the stable channel, or v1.%d at the least", version, rules.OldestMinor+1).
			Fix = "Set `k3s.version: stable`, once your workloads are known to run on it."
	}
}

// K3sKey sets a key of k3s's config for a role, or the hkctl setting that stands for it.
func (d *Draft) K3sKey(from setting.Value, role spec.Role, key string, items ...string) {
	key = strings.TrimRight(strings.TrimLeft(key, "-"), "+")
	if len(items) == 0 || d.ownSetting(key, items[len(items)-1]) {
		return
	}
	list, _, serverOnly := rules.K3sKeyTraits(key)
	config := &d.K3s.ServerConfig
	if role == spec.RoleWorker {
		config = &d.K3s.AgentConfig
	}
	fix, owned := rules.OwnedK3sKey(key)
	switch {
	case owned && key == "datastore-endpoint":
		from.Note(finding.ImportUnsupported, "unsupported: an external datastore in %s (hkctl always uses embedded etcd)", from.Path())
	case owned:
		from.Note(finding.ImportNotNeeded, "not needed: %s in %s (hkctl sets it itself)", key, from.Path()).Fix = strings.TrimPrefix(fix, "Remove it. ")
	case sensitive.CertainKey(key):
		from.Note(finding.ImportSecret, "%s in %s is a secret, and was left out", yamldoc.Quote(key), from.Path()).Fix = "Keep it in a file with `node.files`, and point k3s at that."
	case serverOnly && role == spec.RoleWorker:
		from.Note(finding.ImportMended, "%s in %s would stop an agent from starting, and was left out", key, from.Path())
	case list || len(items) > 1:
		if key == "kubelet-arg" {
			items = KubeletArgs(from, nil, items)
		} else if strings.HasSuffix(key, "-arg") {
			items = Flags(items)
		}
		if len(items) > 0 {
			Put(config, key, spec.K3sList(slices.Concat((*config)[key].Items, items)...))
		}
	default:
		Put(config, key, spec.K3sText(items[0]))
	}
}

func (d *Draft) ownSetting(key, value string) bool {
	on := value == "true"
	switch key {
	case "cluster-domain":
		d.Network.ClusterDomain = value
	case "disable-kube-proxy":
		d.Network.KubeProxy = Off(on)
	case "disable-network-policy":
		d.Network.NetworkPolicy = Off(on)
	case "flannel-backend":
		d.Network.Encryption = d.Network.Encryption || strings.HasPrefix(value, "wireguard")
		return strings.HasPrefix(value, "wireguard") || value == "vxlan"
	default:
		return false
	}
	return true
}

// K3sConfig takes a mapping of k3s keys.
func (d *Draft) K3sConfig(v setting.Value, role spec.Role) {
	for key, value := range v.Fields() {
		d.K3sKey(value, role, key, value.Texts()...)
	}
}

var (
	shellWord   = regexp.MustCompile(`(?:"[^"]*"|'[^']*'|[^\s"'])+`)
	shellQuotes = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// K3sCommandLine takes k3s's flags as they would follow `k3s server` in a shell.
func (d *Draft) K3sCommandLine(v setting.Value, role spec.Role) {
	words := shellWord.FindAllString(strings.ReplaceAll(v.Text(), "\\\n", " "), -1)
	unquote := func(word string) string { return shellQuotes.ReplaceAllString(word, "$1$2") }
	for i := 0; i < len(words); i++ {
		key, value, joined := strings.Cut(unquote(words[i]), "=")
		list, isSwitch, _ := rules.K3sKeyTraits(strings.TrimLeft(key, "-"))
		switch {
		case !strings.HasPrefix(key, "-"):
			v.Note(finding.ImportInvalid, "word %d of %s is not a flag", i+1, v.Path())
			continue
		case joined:
		case !isSwitch && i+1 < len(words) && (list || !strings.HasPrefix(words[i+1], "-")):
			i++
			value = unquote(words[i])
		default:
			value = "true"
		}
		d.K3sKey(v, role, key, value)
	}
}

var spacedFlag = regexp.MustCompile(`^([a-z0-9-]+) +`)

// Flags writes each of a component's flags as name=value.
func Flags(args []string) []string {
	var plain []string
	for _, arg := range args {
		plain = append(plain, spacedFlag.ReplaceAllString(strings.TrimLeft(Unquote(arg), "-"), "$1="))
	}
	return plain
}

// KubeletArgs leaves out the arguments that hkctl sets itself. Given node settings, it moves reservations into them.
func KubeletArgs(from setting.Value, node *spec.Node, args []string) []string {
	return slices.DeleteFunc(Flags(args), func(arg string) bool {
		name, value, _ := strings.Cut(arg, "=")
		if _, owned := rules.OwnedKubeletArg(name); owned {
			from.Note(finding.ImportNotNeeded, "not needed: the kubelet's %s in %s (hkctl sets it itself)", name, from.Path())
			return true
		}
		return node != nil && (name == "kube-reserved" && reserve(&node.KubeReserved, value) || name == "system-reserved" && reserve(&node.SystemReserved, value))
	})
}

func reserve(into *spec.Reservation, text string) bool {
	var r spec.Reservation
	for part := range strings.SplitSeq(text, ",") {
		resource, amount, _ := strings.Cut(part, "=")
		field := map[string]*string{"cpu": &r.CPU, "memory": &r.Memory, "ephemeral-storage": &r.EphemeralStorage}[resource]
		if field == nil {
			return false
		}
		*field = amount
	}
	*into = r
	return true
}
