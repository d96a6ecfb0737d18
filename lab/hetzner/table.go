package hetzner

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const maxNameLength = 128

// project holds everything that one token can see.
type project struct {
	*API
	budget      budget
	actions     []*action
	actionByID  map[int64]*action
	servers     table[*server]
	images      table[*image]
	networks    table[*network]
	firewalls   table[*firewall]
	keys        table[*sshKey]
	groups      table[*placementGroup]
	balancers   table[*balancer]
	volumes     table[*volume]
	floatingIPs table[*floatingIP]
	primaryIPs  table[*primaryIP]
}

func newProject(a *API) *project {
	p := &project{API: a, budget: newBudget(a.options.RateLimit), actionByID: map[int64]*action{}}
	p.servers.kind, p.images.kind, p.networks.kind, p.firewalls.kind = "server", "image", "network", "firewall"
	p.keys.kind, p.groups.kind, p.balancers.kind = "ssh_key", "placement_group", "load_balancer"
	p.volumes.kind, p.floatingIPs.kind, p.primaryIPs.kind = "volume", "floating_ip", "primary_ip"
	p.addStockImages()
	return p
}

// record is what every resource has.
type record struct {
	kind      string
	id        int64
	name      string
	labels    labels
	created   time.Time
	protected bool
	// busy counts the running actions that lock the resource.
	busy int
}

type resource interface{ base() *record }

func (r *record) base() *record { return r }

func idOf[T resource](r T) int64 { return r.base().id }

func (r *record) checkIdle() error {
	if r.busy > 0 {
		return fail("locked", "cannot perform operation because %s is locked", r.kind)
	}
	return nil
}

func (r *record) checkDeletable() error {
	if r.protected {
		return fail("protected", "%s deletion is protected", r.kind)
	}
	return r.checkIdle()
}

// table holds one kind of resource in the order of creation.
type table[T resource] struct {
	kind string
	rows []T
	byID map[int64]T
}

func (t *table[T]) insert(row T, id int64, name string, l *map[string]string) T {
	*row.base() = record{kind: t.kind, id: id, name: name, labels: valueOr(l, map[string]string{}), created: now()}
	if t.byID == nil {
		t.byID = map[int64]T{}
	}
	t.byID[id] = row
	t.rows = append(t.rows, row)
	return row
}

func (t *table[T]) remove(row T) {
	delete(t.byID, idOf(row))
	t.rows = slices.DeleteFunc(t.rows, func(r T) bool { return r.base() == row.base() })
}

func (t *table[T]) get(id int64) (T, error) {
	row, ok := t.byID[id]
	if !ok {
		return row, fail("not_found", "%s with ID '%d' not found", t.kind, id)
	}
	return row, nil
}

func (t *table[T]) named(name string) (row T, ok bool) {
	if i := slices.IndexFunc(t.rows, func(r T) bool { return r.base().name == name }); i >= 0 {
		return t.rows[i], true
	}
	return row, false
}

func (t *table[T]) lookup(nameOrID string) (T, bool) {
	if id, err := strconv.ParseInt(nameOrID, 10, 64); err == nil {
		if row, ok := t.byID[id]; ok {
			return row, true
		}
	}
	return t.named(nameOrID)
}

func (t *table[T]) names() []string {
	return collect(t.rows, func(r T) string { return t.kind + " " + r.base().name })
}

// checkNew checks the name and labels of a resource to be made.
func (t *table[T]) checkNew(name string, l *map[string]string) error {
	if strings.TrimSpace(name) == "" || len(name) > maxNameLength {
		return invalid("name", "must have 1 to %d characters", maxNameLength)
	}
	if t.kind == "server" && !hostname.MatchString(name) {
		return invalid("name", "must be a valid hostname")
	}
	if _, taken := t.named(name); taken {
		return notUnique(t.kind, "name")
	}
	return checkLabels(l)
}

func textOf(ref schema.IDOrName) string {
	if ref.ID != 0 {
		return strconv.FormatInt(ref.ID, 10)
	}
	return ref.Name
}

// kind describes how the routes that all resources share treat one of them.
type kind[T resource, Wire any] struct {
	name   string
	table  func(*project) *table[T]
	render func(*project, T) Wire
	// keep applies the list filters beyond name and label selector.
	keep func(*call, T) bool
	// update applies the fields of a PUT beyond name and labels.
	update func(*call, T) error
}

func (k kind[T, Wire]) path() string { return "/" + k.name + "s" }

// mount adds the routes to list, read and update.
func (k kind[T, Wire]) mount(r routes) {
	r["GET "+k.path()] = k.list
	r["GET "+k.path()+"/{id}"] = k.on(k.show)
	r["PUT "+k.path()+"/{id}"] = k.on(k.put)
}

// on adapts a handler of the resource that the path names.
func (k kind[T, Wire]) on(handle func(*call, T) (reply, error)) handler {
	return func(c *call) (reply, error) {
		row, err := k.table(c.project).get(c.ids[0])
		if err != nil {
			return refuse(err)
		}
		return handle(c, row)
	}
}

// mountAction adds the route of an action, which a locked resource refuses.
func mountAction[T resource, Wire, R any](r routes, k kind[T, Wire], name string, handle func(*call, T, R) (reply, error)) {
	r["POST "+k.path()+"/{id}/actions/"+name] = k.on(func(c *call, row T) (reply, error) {
		var request R
		if err := c.decode(&request); err != nil {
			return refuse(err)
		}
		if err := row.base().checkIdle(); err != nil {
			if k.name == "network" {
				return refuse(fail("conflict", "the network was changed by another request"))
			}
			return refuse(err)
		}
		return handle(c, row, request)
	})
}

// noBody is the request of an action that takes nothing.
type noBody struct{}

func (k kind[T, Wire]) mountProtection(r routes) {
	type request struct {
		Delete *bool `json:"delete"`
	}
	mountAction(r, k, "change_protection", func(c *call, row T, req request) (reply, error) {
		row.base().protected = valueOr(req.Delete, row.base().protected)
		return replyAction(c.start(job{command: "change_protection", locks: []resource{row}}))
	})
}

func (k kind[T, Wire]) show(c *call, row T) (reply, error) {
	return replyOK(object{k.name: k.render(c.project, row)})
}

func (k kind[T, Wire]) put(c *call, row T) (reply, error) {
	var request struct {
		Name   string             `json:"name"`
		Labels *map[string]string `json:"labels"`
	}
	if err := c.decode(&request); err != nil {
		return refuse(err)
	}
	r := row.base()
	err := checkLabels(request.Labels)
	if err == nil && request.Name != "" && request.Name != r.name {
		err = k.table(c.project).checkNew(request.Name, nil)
	}
	if err == nil && k.update != nil {
		err = k.update(c, row)
	}
	if err != nil {
		return refuse(err)
	}
	r.name, r.labels = cmp.Or(request.Name, r.name), valueOr(request.Labels, r.labels)
	return k.show(c, row)
}

func (k kind[T, Wire]) list(c *call) (reply, error) {
	wanted, err := parseSelector(c.query.Get("label_selector"))
	if err != nil {
		return refuse(err)
	}
	rows := filter(k.table(c.project).rows, func(row T) bool {
		r := row.base()
		return c.wants("name", r.name) && wanted.matches(r.labels) && (k.keep == nil || k.keep(c, row))
	})
	if err := sortRecords(rows, c.query["sort"]); err != nil {
		return refuse(err)
	}
	if !c.spared {
		all := slices.Clone(rows)
		rows = distortList(&c.faults, k.name+"s", rows)
		reportWithheld(c.options.Observer, all, rows)
	}
	return page(c, k.name+"s", rows, func(row T) Wire { return k.render(c.project, row) })
}

// wants reports whether the query has no such filter, or one that lists value.
func (c *call) wants(parameter, value string) bool {
	return c.query.Get(parameter) == "" || slices.Contains(c.query[parameter], value)
}

func sortRecords[T resource](rows []T, orders []string) error {
	for _, order := range slices.Backward(orders) {
		field, direction, _ := strings.Cut(order, ":")
		if !slices.Contains([]string{"id", "name", "created"}, field) || !slices.Contains([]string{"", "asc", "desc"}, direction) {
			return invalid("sort", "unknown order %q", order)
		}
		slices.SortStableFunc(rows, func(a, b T) int {
			if direction == "desc" {
				a, b = b, a
			}
			if field == "name" {
				return cmp.Compare(a.base().name, b.base().name)
			}
			return cmp.Compare(idOf(a), idOf(b)) // IDs grow with time.
		})
	}
	return nil
}
