package pairs

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/machine"
)

type verb string

const (
	protect    verb = "protect"
	label      verb = "label"
	rename     verb = "rename"
	addRoute   verb = "add a route"
	backUp     verb = "switch backups on"
	makeObject verb = "make objects"
	writeFile  verb = "write a file"
)

// edit is something done by hand. The cluster does not exist when it is drawn, so choice seeds the pick of a target.
type edit struct {
	verb   verb
	choice uint64
}

func (e edit) String() string { return string(e.verb) }

func (d drawer) edits() (edits []edit) {
	for range d.IntN(5) {
		edits = append(edits, edit{pick(d.Rand, []verb{protect, label, rename, addRoute, backUp, makeObject, writeFile}), d.Uint64()})
	}
	return edits
}

// console is what has been done by hand.
type console struct {
	// strangers are the resources that the project had before the cluster.
	strangers []hetzner.Resource
	// marks are the edits at Hetzner.
	marks []mark
	// handMade names the objects in Kubernetes.
	handMade []string
	// handWritten has the files by server ID and path.
	handWritten map[int64]map[string]string
}

// mark is an edit that must stay for as long as its resource does.
type mark struct {
	verb  verb
	id    int64
	stays func(hetzner.Resource) bool
}

func must[T any](value T, _ *hcloud.Response, err error) T {
	if err != nil {
		panic(err) // The lab's own client meets no faults.
	}
	return value
}

// actionTime is more than any action takes in a lab with no delays.
const actionTime = 100 * time.Millisecond

// request sends a write as the console would.
func (r *run) request(method string, to hetzner.Resource, action, body string) {
	client := r.API.Client()
	request, err := client.NewRequest(r.t.Context(), method, fmt.Sprintf("/%ss/%d%s", to.Kind, to.ID, action), strings.NewReader(body))
	if err == nil {
		_, err = client.Do(request, nil)
	}
	if err != nil {
		r.t.Fatalf("%s %s%s: %v", method, to.Name, action, err)
	}
	time.Sleep(actionTime)
}

// moveIn fills the project with a stranger's resources, which look like the cluster's.
func (r *run) moveIn(c clusterFile) {
	ctx, client, fsn1 := r.t.Context(), r.API.Client(), &hcloud.Location{Name: "fsn1"}
	labels := map[string]string{"hkctl/pool": "general", "hkctl/role": "worker", "hkctl/volume": "data", "hkctl/node": clusterName + "-general-1"}
	must(client.Server.Create(ctx, hcloud.ServerCreateOpts{
		Name: clusterName + "-general-90", Labels: labels, StartAfterCreate: new(false),
		ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-13"}, Location: fsn1,
	}))
	must(client.Volume.Create(ctx, hcloud.VolumeCreateOpts{Name: clusterName + "-general-90-data", Size: 10, Labels: labels, Location: fsn1}))
	must(client.FloatingIP.Create(ctx, hcloud.FloatingIPCreateOpts{Name: new(clusterName + "-general-90"), Type: hcloud.FloatingIPTypeIPv4, Labels: labels, HomeLocation: fsn1}))
	must(client.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{Name: clusterName + "-old", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, Location: fsn1}))
	_, cidr, _ := net.ParseCIDR(cmp.Or(c.Network.CIDR, "10.0.0.0/16")) // The file is valid.
	_, subnet, _ := net.ParseCIDR(cmp.Or(c.Network.Subnet, cidr.String()))
	_, elsewhere, _ := net.ParseCIDR("192.168.200.0/24")
	must(client.Network.Create(ctx, hcloud.NetworkCreateOpts{
		Name: existingNetwork, IPRange: cidr, Routes: []hcloud.NetworkRoute{{Destination: elsewhere, Gateway: net.IPv4(10, 0, 200, 1)}},
		Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, IPRange: subnet, NetworkZone: hcloud.NetworkZoneEUCentral}},
	}))
	if r.first.fields["robot"] != nil || r.second.fields["robot"] != nil { // A plan refuses an account with no server.
		if _, err := r.CreateMachine(ctx, "dedicated"); err != nil {
			r.t.Fatal(err)
		}
	}
	time.Sleep(actionTime)
	r.strangers, r.handWritten = r.API.State(), map[int64]map[string]string{}
}

// ours returns the resources of some kinds that are not the stranger's.
func (r *run) ours(kinds ...string) []hetzner.Resource {
	return slices.DeleteFunc(r.API.State(), func(resource hetzner.Resource) bool {
		return !slices.Contains(kinds, resource.Kind) || slices.ContainsFunc(r.strangers, func(s hetzner.Resource) bool { return s.ID == resource.ID })
	})
}

func (r *run) resource(id int64) (hetzner.Resource, bool) {
	all := r.API.State()
	if at := slices.IndexFunc(all, func(resource hetzner.Resource) bool { return resource.ID == id }); at >= 0 {
		return all[at], true
	}
	return hetzner.Resource{}, false
}

// makeEdits reports whether it changed anything at Hetzner.
func (r *run) makeEdits(c clusterFile) bool {
	for i, e := range r.edits {
		random := rand.New(rand.NewPCG(e.choice, 0))
		switch e.verb {
		case makeObject:
			r.makeObjects(random, i)
		case writeFile:
			r.writeNodeFile(random, c)
		default:
			r.editAtHetzner(random, e.verb, i)
		}
	}
	return len(r.marks) > 0
}

func (r *run) editAtHetzner(random *rand.Rand, v verb, n int) {
	targets := r.ours(map[verb][]string{
		protect:  {"server", "volume", "floating_ip", "load_balancer", "network"},
		label:    {"server", "volume", "floating_ip", "load_balancer", "network", "firewall"},
		rename:   {"server", "volume", "floating_ip", "load_balancer", "network", "firewall"},
		addRoute: {"network"},
		backUp:   {"server"},
	}[v]...)
	// What the file has set already is hkctl's.
	targets = slices.DeleteFunc(targets, func(t hetzner.Resource) bool { return v == protect && t.Protected || v == backUp && t.Backups })
	if len(targets) == 0 {
		return
	}
	target := pick(random, targets)
	m := mark{verb: v, id: target.ID}
	switch v {
	case protect:
		r.request(http.MethodPost, target, "/actions/change_protection", `{"delete": true, "rebuild": true}`)
		m.stays = func(now hetzner.Resource) bool { return now.Protected }
	case label:
		labels := &value{fields: map[string]*value{"owner": {text: quote("finance")}}}
		for key, text := range target.Labels {
			labels.fields[key] = &value{text: quote(text)}
		}
		r.request(http.MethodPut, target, "", `{"labels": `+labels.String()+`}`)
		m.stays = func(now hetzner.Resource) bool { return now.Labels["owner"] == "finance" }
	case rename:
		r.request(http.MethodPut, target, "", fmt.Sprintf(`{"name": "renamed-%d"}`, n))
		m.stays = func(hetzner.Resource) bool { return true } // hkctl may put its own name back.
	case addRoute:
		route := machine.Route{Destination: netip.MustParsePrefix(fmt.Sprintf("192.168.%d.0/24", n)), Gateway: netip.MustParseAddr("10.0.200.1")}
		if members := slices.SortedFunc(maps.Keys(target.Members), netip.Addr.Compare); random.IntN(2) == 0 {
			route.Gateway = pick(random, members)
		}
		r.request(http.MethodPost, target, "/actions/add_route", fmt.Sprintf(`{"destination": "%s", "gateway": "%s"}`, route.Destination, route.Gateway))
		m.stays = func(now hetzner.Resource) bool { return slices.Contains(now.Routes, route) }
	case backUp:
		r.request(http.MethodPost, target, "/actions/enable_backup", "{}")
		m.stays = func(now hetzner.Resource) bool { return now.Backups }
	}
	r.marks = append(r.marks, m)
	r.note("by hand: %s: %s %s (%d)", v, target.Kind, target.Name, target.ID)
}

// writeNodeFile writes where the files and the volumes of a cluster file go.
func (r *run) writeNodeFile(random *rand.Rand, c clusterFile) {
	server := pick(random, r.ours("server"))
	path := pick(random, []string{"/etc/motd", "/etc/app.conf", "/var/data/table.db", "/var/longhorn/replica.img"})
	if p, _ := c.poolOf(server); hasKey(c.files(p), path) {
		return // The agent would put it back.
	}
	if r.handWritten[server.ID] == nil {
		r.handWritten[server.ID] = map[string]string{}
	}
	r.handWritten[server.ID][path] = "written by hand\n"
	r.Sim().Host(server.ID).WriteFile(path, []byte(r.handWritten[server.ID][path]), 0o644)
	r.note("by hand: wrote %s on %s", path, server.Name)
}

func hasKey[V any](m map[string]V, key string) bool {
	_, has := m[key]
	return has
}

// makeObjects puts a claim in a Namespace, which a manifest may have, and binds a volume to a node.
func (r *run) makeObjects(random *rand.Rand, n int) {
	name, node := fmt.Sprint("by-hand-", n), pick(random, r.kubernetes().AllNodes()).Name
	in := pick(random, slices.DeleteFunc([]string{"apps", "team", "default"}, func(namespace string) bool {
		return namespace != "default" && r.kubernetes().UIDOf("Namespace "+namespace) == ""
	}))
	volume := "---\napiVersion: v1\nkind: PersistentVolume\nmetadata: {name: " + name + "}\nspec: {local: {path: /srv}, nodeAffinity: {required: " +
		"{nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [" + node + "]}]}]}}}\n"
	if err := r.kubernetes().Create(claim(in, name) + volume); err != nil {
		r.t.Fatal(err)
	}
	r.handMade = append(r.handMade, "PersistentVolumeClaim "+in+"/"+name, "PersistentVolume "+name)
	r.note("by hand: made the claim %s/%s, and a volume on %s", in, name, node)
}

// checkEditsStay is stricter than the watch: only an object may go, and only if the plan listed it.
func (r *run) checkEditsStay(first, second clusterFile, plan document) {
	for _, object := range r.handMade {
		if r.kubernetes().UIDOf(object) == "" && !slices.ContainsFunc(plan.Changes, func(c change) bool { return c.Destructive && slices.Contains(c.Lines, object) }) {
			r.t.Errorf("invariant 6: %s was made by hand, and is gone, and no loss in the plan listed it", object)
		}
	}
	for _, m := range r.marks {
		switch now, exists := r.resource(m.id); {
		case exists && !m.stays(now):
			r.t.Errorf("invariant 8: %q was done by hand to %s %s, and is undone", m.verb, now.Kind, now.Name)
		case !exists && m.verb == protect:
			r.t.Errorf("invariant 8: %d was protected by hand, and is gone", m.id)
		}
	}
	for _, server := range r.ours("server") {
		before, _ := first.poolOf(server)
		after, _ := second.poolOf(server)
		for path, text := range r.handWritten[server.ID] {
			// The watch judges what happens to a volume.
			if got, err := r.Sim().Host(server.ID).ReadFile(path); string(got) != text && !hasKey(second.files(after), path) && !before.mountsOver(path) {
				r.t.Errorf("invariant 8: %s was written by hand on %s, and now has %q (%v)", path, server.Name, got, err)
			}
		}
	}
}

func (r *run) checkStrangers() {
	for _, was := range r.strangers {
		if now, _ := r.resource(was.ID); !r.t.Failed() && !reflect.DeepEqual(now, was) {
			r.t.Errorf("invariant 8: the stranger's %+v has become %+v", was, now)
		}
	}
	if wrote := r.Watch.WritesToStrangers(); len(wrote) > 0 {
		r.t.Errorf("invariant 8: %v", wrote)
	}
}
