package converge

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/proto/layout"
)

// kind is the first part of a ledger's key, so these never change. It is also
// the step that a problem names.
type kind string

const (
	kindState      kind = "state"
	kindAgent      kind = "agent-update"
	kindNetwork    kind = "network"
	kindVLAN       kind = "vlan"
	kindRoute      kind = "default-route"
	kindFloatingIP kind = "floating-ip"
	kindRules      kind = "firewall"
	kindDNS        kind = "dns"
	kindPackages   kind = "packages"
	kindModule     kind = "kernel-module"
	kindSysctl     kind = "sysctl"
	kindSwapFile   kind = "swap"
	kindZram       kind = "zram"
	kindMount      kind = "mount"
	kindVolumeSize kind = "volume-size"
	kindBinary     kind = "binary"
	kindLink       kind = "link"
	kindSpare      kind = "spare"
	kindFile       kind = "file"
	kindPassword   kind = "node-password"
	kindFounding   kind = "found-etcd"
	kindToken      kind = "k3s-token"
	kindSELinux    kind = "selinux"
	kindPolicy     kind = "selinux-module"
	kindBoolean    kind = "selinux-boolean"
	kindLabel      kind = "label"
	kindReload     kind = "reload"
	kindEnabled    kind = "unit-enabled"
	kindUnit       kind = "unit"
	kindGuard      kind = "agent"
)

const extraModulesKey = state.Key(kindPackages + ":kernel-modules")

func keyOf(k kind, name string) state.Key { return state.Key(string(k) + ":" + name) }

func splitKey(key state.Key) (kind, string) {
	k, name, _ := strings.Cut(string(key), ":")
	return kind(k), name
}

func (it *item) step() string {
	k, _ := splitKey(it.key)
	return string(k)
}

func fingerprint[Text string | []byte](parts ...Text) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:", len(part))
		hash.Write([]byte(part)) // Formatting it would copy a large file.
	}
	return hex.EncodeToString(hash.Sum(nil)[:12])
}

// plan is a desired state as items, in the order of a pass.
type plan struct {
	stops    []*item
	update   *item
	removals []*item
	// machine is all that k3s waits for.
	machine  []*item
	founding *item
	token    *item
	reload   *item
	starts   []start
	// Nothing waits for spares or guards.
	spares []*item
	guards []*item
}

// adopt plans the held desired state, if it is new.
func (e *Engine) adopt() {
	given, kept := e.updateState.seen, e.keptController()
	if given == e.given && kept == e.updateState.planned {
		return
	}
	e.given, e.updateState.planned = given, kept
	e.desired, e.eagerUntil = withController(given, kept), time.Now().Add(eagerFor)
	e.private, e.public = "", ""
	p := plan{update: e.updateItem(), founding: e.foundingItem(), token: e.tokenItem(), spares: e.spareItems()}
	p.guards = slices.Concat(e.guardItems(), e.rebootHookItems(), e.growthItems())
	files := e.fileItems()
	// A policy module comes before the volumes and files whose labels it may decide.
	p.machine = slices.Concat(
		e.networkItems(), e.packageItems(), e.extraModuleItems(), e.kernelItems(), e.swapItems(), e.policyItems(), e.mountItems(),
		e.binaryItems(), files, e.multipathItems(files), e.folderItems(), e.unitFileItems(),
	)
	p.reload = e.reloadItem(p.machine)
	p.stops, p.starts = e.unitItems()

	wanted := map[state.Key]bool{keyOf(kindState, ""): true}
	for _, it := range slices.Concat(p.stops, p.machine, p.spares, p.guards, []*item{p.update, p.founding, p.token, p.reload}) {
		wanted[it.key] = true
	}
	for _, s := range p.starts {
		wanted[s.enable.key], wanted[s.run.key] = true, true
	}
	p.removals = e.removalItems(wanted)
	for key, t := range e.tracks {
		if _, owned := e.ledger.Owned[key]; !wanted[key] && !owned && t.task == nil {
			delete(e.tracks, key)
		}
	}
	e.plan = p
}

func isK3s(unit string) bool { return unit == layout.K3sServerUnit || unit == layout.K3sAgentUnit }
