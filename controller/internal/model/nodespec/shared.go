package nodespec

import (
	"crypto/sha256"
	"slices"
	"sync"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// shared holds what is the same for many nodes, so that it is made once, and their states point to one copy.
// It serves all views that differ only in their workers. Nothing in it may be changed.
type shared struct {
	controllers        []string
	sharedNetworkPeers []uint32
	hostFirewall       *hkctlv1.HostFirewall
	pools              memo[poolKey, *poolParts]
	joins              memo[joinTarget, []byte]
}

func newShared(view *record.View) *shared {
	return &shared{controllers: view.ControllersForAgents(), sharedNetworkPeers: view.PeersInSharedNetwork(), hostFirewall: hostFirewall(view)}
}

// poolKey is all of a node that its poolParts may depend on.
type poolKey struct {
	revision        uint64
	pool, nodeGroup string
	runsK3s         bool
}

// poolParts is what the nodes of one pool have in common at one revision.
type poolParts struct {
	revision *hkctlv1.Revision
	spec     *spec.Cluster
	pool     spec.Pool

	// The rest is only for nodes that run k3s.
	settings   spec.Node
	needs      catalogue.Needs
	registries []byte
	restartKey string
	// poolConfig is k3s's config before a node adds to it.
	poolConfig  config
	poolEntries entries
	// userFiles may be large, so a state's digest is made of their fileSums.
	userFiles []*hkctlv1.File
	fileSums  map[*hkctlv1.File]*hkctlv1.File
}

func newPoolParts(view *record.View, key poolKey) *poolParts {
	p := &poolParts{fileSums: map[*hkctlv1.File]*hkctlv1.File{}}
	p.revision, p.spec = view.Revision(key.revision)
	p.pool, _ = p.spec.Pool(key.pool)
	if !key.runsK3s {
		return p
	}
	p.settings, p.needs = p.spec.NodeSettings(p.pool), catalogue.HostNeeds(p.spec, p.pool)
	p.registries = registries(p.settings.Registries)
	p.restartKey = RecordedRestartKey(view, p.revision.GetNumber(), p.pool.Name)
	p.poolConfig = p.sharedConfig(view, key.nodeGroup)
	_, p.poolEntries = p.poolConfig.yamlFrom(nil, nil)
	for _, file := range p.settings.Files {
		whole := &hkctlv1.File{Path: file.Path, Content: []byte(file.Text()), Mode: uint32(file.Mode)}
		sum := sha256.Sum256(whole.GetContent())
		p.userFiles = append(p.userFiles, whole)
		p.fileSums[whole] = &hkctlv1.File{Path: whole.GetPath(), Content: sum[:], Mode: whole.GetMode()}
	}
	return p
}

// stateDigest identifies a state that is still being built, without reading the user's files again.
func (p *poolParts) stateDigest(state *hkctlv1.DesiredState) string {
	files := state.GetFiles()
	defer func() { state.Files = files }()
	state.Files = slices.Clone(files)
	for i, file := range files {
		if sum := p.fileSums[file]; sum != nil {
			state.Files[i] = sum
		}
	}
	return digest(state)
}

// memo makes the value for each key once. It is safe for concurrent use.
type memo[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (m *memo[K, V]) get(key K, create func() V) V {
	m.mu.Lock()
	defer m.mu.Unlock()
	value, known := m.values[key]
	if !known {
		if m.values == nil {
			m.values = map[K]V{}
		}
		value = create()
		m.values[key] = value
	}
	return value
}
