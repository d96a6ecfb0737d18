// Package nodespec turns the cluster record into each node's desired state. It
// is pure, so every controller that has the record gives a node the same state.
package nodespec

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// ManagedAnnotation lists, on each Node, what hkctl put there. Only that is ever removed.
const ManagedAnnotation = "hkctl/managed-v1"

// builder has what one node's state is made from. The spec is that of the
// node's own revision, which a rollout moves on; the view's is the newest.
type builder struct {
	view   *record.View
	node   *hkctlv1.NodeRecord
	shared *shared
	*poolParts
	// ownEntries are those of the node's last k3s config, and then of the new one.
	ownEntries *entries
}

// Build returns a node's desired state.
func Build(view *record.View, n *hkctlv1.NodeRecord) *hkctlv1.DesiredState {
	return newShared(view).build(view, n, new(entries))
}

func (s *shared) build(view *record.View, n *hkctlv1.NodeRecord, own *entries) *hkctlv1.DesiredState {
	key := poolKey{revision: n.GetRevision(), pool: n.GetPool(), nodeGroup: n.GetNodeGroup(), runsK3s: node.RunsK3s(n)}
	b := builder{view: view, node: n, shared: s, ownEntries: own, poolParts: s.pools.get(key, func() *poolParts { return newPoolParts(view, key) })}
	state := &hkctlv1.DesiredState{
		NodeName:      n.GetName(),
		Role:          n.GetRole(),
		Controllers:   s.controllers,
		Network:       b.network(),
		ExecAllowed:   view.Spec.Controller.Exec.On(),
		CaCertificate: view.GetSecrets().GetCaCertificate(),
	}
	if node.IsExternal(n) {
		// It reaches the private network only once its agent has set that up, and until it leaves.
		state.External, state.Controllers = true, view.ControllersForOperators()
	}
	if sum := record.Program(view.GetPrograms(), layout.AgentProgram, n.GetServer().GetArch()); sum != "" {
		state.Agent = &hkctlv1.AgentUpdate{Version: view.GetPrograms().GetVersion(), Sha256: sum}
	}
	if node.IsControlPlane(n) {
		b.addController(state)
	}
	if node.RunsK3s(n) {
		b.addSystem(state)
		// A hook may write to a volume's folder, which could then not be mounted.
		attached := len(b.awaitedVolumes()) == 0
		if attached {
			b.addHooks(state, "before-k3s", hkctlv1.Stage_STAGE_BEFORE_UNITS, b.settings.Hooks.BeforeK3s)
		}
		b.addK3s(state)
		// A node that is held has no running unit to wait for, and yet k3s has not started.
		if attached && b.waitingFor() == "" {
			b.addHooks(state, "after-k3s", hkctlv1.Stage_STAGE_AFTER_UNITS_ACTIVE, b.settings.Hooks.AfterK3s)
		}
	}
	if b.spec.OSOf(b.pool).Stock() {
		addTools(state)
	}
	state.Operations = append(state.Operations, n.GetOperations()...)
	state.Digest = b.stateDigest(state)
	state.Generation = view.GetSequence()
	return state
}

func digest(message proto.Message) string {
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		panic(err) // Every string in it came from JSON or protobuf, so is valid UTF-8.
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:12])
}

func (b builder) addController(state *hkctlv1.DesiredState) {
	member, err := json.Marshal(layout.Member{Format: layout.Format{Version: layout.BootFormat}, Cluster: b.view.GetClusterId(), Node: b.node.GetName()})
	if err != nil {
		panic(err)
	}
	state.Files = append(state.Files, &hkctlv1.File{Path: layout.MemberPath, Content: member, Mode: 0o644})
	var keys []byte
	for _, key := range record.RecordKeys(b.view.Record) {
		keys = fmt.Appendf(keys, "%x\n", key)
	}
	if keys != nil {
		state.Files = append(state.Files, &hkctlv1.File{Path: layout.RecordKeysPath, Content: keys, Mode: 0o600})
	}
	unit := &hkctlv1.Unit{Name: layout.ControllerUnit, Content: layout.ControllerUnitText, Running: true}
	programs := b.view.GetPrograms()
	if sum := record.Program(programs, layout.ControllerProgram, b.node.GetServer().GetArch()); sum != "" {
		state.Binaries = append(state.Binaries, &hkctlv1.Binary{Path: layout.ControllerBinary, Sha256: sum, Version: programs.GetVersion()})
		unit.RestartKey = programs.GetVersion()
	}
	state.Units = append(state.Units, unit)
}

func (b builder) addSystem(state *hkctlv1.DesiredState) {
	needs := b.needs
	state.KernelModules = slices.Clip(needs.KernelModules)
	for _, name := range needs.Units {
		state.Units = append(state.Units, &hkctlv1.Unit{Name: name, Running: true})
	}
	if needs.MultipathRules != "" {
		state.Files = append(state.Files, &hkctlv1.File{Path: catalogue.MultipathFile, Content: []byte(needs.MultipathRules), Mode: 0o644})
	}
	if b.spec.OSOf(b.pool).Stock() {
		state.Packages = slices.Concat(needs.Packages, b.settings.Packages)
	} else {
		state.Selinux = &hkctlv1.SELinux{
			Permissive: !b.settings.SELinux.Enabled.On(),
			// No rule gives this folder its label when it is made.
			Directories: []string{layout.K3sDataDir},
			Booleans:    needs.SELinuxBooleans,
			Modules:     []*hkctlv1.SELinuxModule{{Name: catalogue.SELinuxModule, Source: needs.SELinuxRules}},
		}
		for _, module := range b.settings.SELinux.Modules {
			state.Selinux.Modules = append(state.Selinux.Modules, &hkctlv1.SELinuxModule{Name: module.Name, Source: module.Content})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(b.settings.Sysctls)) {
		state.Sysctls = append(state.Sysctls, &hkctlv1.Sysctl{Key: key, Value: b.settings.Sysctls[key]})
	}
	if b.settings.Swap+b.settings.Zram > 0 {
		state.Swap = &hkctlv1.Swap{FileBytes: uint64(b.settings.Swap), ZramBytes: uint64(b.settings.Zram)}
	}
	awaited := b.awaitedVolumes()
	for _, file := range b.userFiles {
		if !slices.ContainsFunc(awaited, func(v spec.Volume) bool { return layout.Within(file.GetPath(), v.Mount) }) {
			state.Files = append(state.Files, file)
		}
	}
	for _, volume := range b.pool.Volumes {
		if attached := b.attached(volume.Name); attached.GetDevice() != "" {
			state.Mounts = append(state.Mounts, &hkctlv1.Mount{Device: attached.GetDevice(), Path: volume.Mount, Filesystem: string(volume.Filesystem), Inherited: attached.GetInherited()})
		}
	}
}

// addTools adds the packages of programs that the agent will run, and that a stock image may lack.
func addTools(state *hkctlv1.DesiredState) {
	if network := state.GetNetwork(); network.GetNat() || network.GetFirewall() != nil {
		state.Packages = append(state.Packages, "nftables")
	}
	if slices.ContainsFunc(state.GetMounts(), func(m *hkctlv1.Mount) bool { return m.GetFilesystem() == string(spec.XFS) }) {
		state.Packages = append(state.Packages, "xfsprogs")
	}
	state.Packages = slices.Compact(slices.Sorted(slices.Values(state.GetPackages())))
}

// awaitedVolumes are those that are yet to be attached.
func (b builder) awaitedVolumes() []spec.Volume {
	return slices.DeleteFunc(slices.Clone(b.pool.Volumes), func(v spec.Volume) bool { return b.attached(v.Name).GetDevice() != "" })
}

func (b builder) attached(volume string) *hkctlv1.Volume {
	for _, attached := range b.node.GetServer().GetVolumes() {
		if attached.GetName() == volume {
			return attached
		}
	}
	return nil
}

// addHooks names each hook by its text, so that it runs once however the list around it changes.
func (b builder) addHooks(state *hkctlv1.DesiredState, when string, stage hkctlv1.Stage, scripts []string) {
	repeats := map[string]int{}
	for i, script := range scripts {
		repeats[script]++
		sum := sha256.Sum256([]byte(script))
		state.Operations = append(state.Operations, &hkctlv1.Operation{
			Id: fmt.Sprintf("hook-%s-%x-%d", when, sum[:8], repeats[script]), Stage: stage,
			Action: &hkctlv1.Operation_RunHook{RunHook: &hkctlv1.RunHook{Name: fmt.Sprintf("%s[%d]", when, i), Script: script}},
		})
	}
}

// Names reports whether a desired state names a file by its SHA-256.
func Names(state *hkctlv1.DesiredState, sum string) bool {
	return sum != "" && (state.GetAgent().GetSha256() == sum ||
		slices.ContainsFunc(state.GetBinaries(), func(b *hkctlv1.Binary) bool { return b.GetSha256() == sum }) ||
		slices.ContainsFunc(state.GetOperations(), func(o *hkctlv1.Operation) bool { return o.GetResetEtcd().GetSnapshotSha256() == sum }))
}
