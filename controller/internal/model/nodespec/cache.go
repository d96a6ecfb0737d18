package nodespec

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Cache builds a node's state again only when something that it is made from
// has changed. Otherwise each of a thousand enrolments would rebuild a thousand states.
type Cache struct {
	mu     sync.Mutex
	view   *record.View
	common string
	shared *shared
	built  map[string]built
}

type built struct {
	common string
	node   *hkctlv1.NodeRecord
	state  *hkctlv1.DesiredState
	own    entries
}

// Of returns the desired state of a node, or nil if the view has no such node. It must not be changed.
func (c *Cache) Of(view *record.View, name string) *hkctlv1.DesiredState {
	node := view.Node(name)
	if node == nil {
		return nil
	}
	c.mu.Lock()
	if c.view != nil && view.GetSequence() < c.view.GetSequence() {
		view = c.view // A slow caller must not make the others build again.
		node = view.Node(name)
	} else if view != c.view {
		c.advance(view)
	}
	entry, common, shared := c.built[name], c.common, c.shared
	c.mu.Unlock()
	switch {
	case node == nil:
		return nil
	case entry.common == common && entry.node == node:
		return entry.state
	case entry.common != common || !proto.Equal(entry.node, node):
		own := entry.own // Apart, so that only a build allocates.
		entry.state = shared.build(view, node, &own)
		entry.own = own
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.built[name] = built{common: common, node: node, state: entry.state, own: entry.own}
	return entry.state
}

func (c *Cache) advance(view *record.View) {
	if c.built == nil {
		c.built = map[string]built{}
	}
	maps.DeleteFunc(c.built, func(name string, _ built) bool { return view.Node(name) == nil })
	// All that Build reads, other than the node itself.
	common := &hkctlv1.Record{
		Secrets: view.GetSecrets(), Endpoints: view.GetEndpoints(), Infrastructure: view.GetInfrastructure(),
		Revisions: view.GetRevisions(), Founding: view.GetFounding(), Programs: view.GetPrograms(),
		Peers: slices.Concat(view.GetPeers(), view.PeersInSharedNetwork()), Active: view.GetActive(), Recovery: view.GetRecovery(),
	}
	digests := digest(record.Packed(common))
	for _, n := range node.ControlPlanes(view.SortedNodes(), func(*hkctlv1.NodeRecord) bool { return true }) {
		digests += digest(n) + strconv.FormatBool(restarting(view, n))
	}
	if digests != c.common {
		c.shared = newShared(view)
	}
	c.view, c.common = view, digests
}
