package hetzner

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/internal/latency"
)

const (
	maxBodyBytes = 1 << 20
	// observerAgent is the user agent of API.Client.
	observerAgent = UserAgent + "-observer"
	ccmAgent      = "hcloud-cloud-controller"
)

// call is one authenticated request. Its handler holds the API's lock.
type call struct {
	*project
	// ids are the numbers in the path, in order.
	ids   []int64
	query url.Values
	body  []byte
	// spared is true for a request that faults leave alone.
	spared bool
}

// object is the top level of a JSON reply.
type object map[string]any

type reply struct {
	status int
	body   object
}

func replyOK(body object) (reply, error)      { return reply{http.StatusOK, body}, nil }
func replyCreated(body object) (reply, error) { return reply{http.StatusCreated, body}, nil }
func replyEmpty() (reply, error)              { return reply{status: http.StatusNoContent}, nil }
func replyAction(a *action) (reply, error)    { return replyCreated(object{"action": a}) }
func refuse(err error) (reply, error)         { return reply{}, err }

type handler func(c *call) (reply, error)

// routes maps "METHOD /path/{id}" to its handler. http.ServeMux cannot hold
// both /servers/actions/{id} and /servers/{id}/actions.
type routes map[string]handler

func newRoutes() routes {
	r := routes{}
	for _, mount := range []func(routes){
		mountActions, mountCatalogue, mountImages, mountServers, mountServerActions, mountNetworks, mountFirewalls,
		mountKeys, mountGroups, mountBalancers, mountVolumes, mountFloatingIPs, mountPrimaryIPs,
	} {
		mount(r)
	}
	return r
}

func (r routes) match(method, path string) (handler, []int64) {
	var ids []int64
	parts := strings.Split(path, "/")
	for i, part := range parts {
		if id, err := strconv.ParseInt(part, 10, 64); err == nil {
			ids, parts[i] = append(ids, id), "{id}"
		}
	}
	return r[method+" "+strings.Join(parts, "/")], ids
}

var (
	connectTime = latency.Range{Min: 5 * time.Millisecond, Max: 100 * time.Millisecond}
	replyTime   = latency.Range{Min: 20 * time.Millisecond, Max: 400 * time.Millisecond}
)

// BeforeRequest shows hook every request from now on. The request has no effect until hook returns.
func (a *API) BeforeRequest(hook func(*http.Request)) { a.before.Store(&hook) }

// ServeHTTP answers one API request.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
		return
	}
	a.latency.Wait(r.Context(), connectTime) // A request that was sent has its effect, even if the client has gone.
	if hook := a.before.Load(); hook != nil {
		(*hook)(r)
	}
	status, data := a.answer(w.Header(), r, body)
	if !broadcast.Sleep(r.Context(), a.options.Delays.Request+a.latency.Draw(replyTime)) {
		return
	}
	if data != nil {
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(status)
	_, _ = w.Write(data) // The client sees a failure.
}

func (a *API) answer(header http.Header, r *http.Request, body []byte) (int, []byte) {
	a.mu.Lock()
	defer a.mu.Unlock()
	result, err := a.dispatch(header, r, body)
	if err != nil {
		failure := asAPIError(err)
		result = reply{failure.status, object{"error": failure}}
	}
	if result.body == nil {
		return result.status, nil
	}
	data, err := json.Marshal(result.body)
	if err != nil {
		return http.StatusInternalServerError, []byte(strconv.Quote(err.Error()))
	}
	return result.status, data
}

func (a *API) dispatch(header http.Header, r *http.Request, body []byte) (reply, error) {
	agent, writes := r.UserAgent(), r.Method != http.MethodGet
	ours := strings.HasPrefix(agent, UserAgent) || strings.HasPrefix(agent, ccmAgent)
	spared := strings.HasPrefix(agent, observerAgent)
	if !ours {
		a.stats.Requests++
		if writes {
			a.stats.Writes++
		}
	}
	if strings.HasPrefix(agent, ccmAgent) {
		a.ccmRequests++
	}
	path, versioned := strings.CutPrefix(r.URL.Path, "/v1")
	if !versioned {
		return refuse(fail("not_found", "the API is under /v1"))
	}
	token, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	grant := a.tokens[token]
	if grant == nil || grant.revoked {
		return refuse(fail("unauthorized", "unable to authenticate"))
	}
	if !spared && !grant.project.budget.spend(header) {
		return refuse(fail("rate_limit_exceeded", "limit of %d requests per hour reached", a.options.RateLimit))
	}
	if writes && grant.readOnly {
		return refuse(fail("forbidden", "not allowed because token is readonly"))
	}
	handle, ids := a.routes.match(r.Method, path)
	if handle == nil {
		return refuse(fail("not_found", "route %s %s not found", r.Method, path))
	}
	if writes && a.options.Observer != nil {
		handle = observed(handle, actorOf(agent), path, r.Method == http.MethodDelete)
	}
	c := &call{project: grant.project, ids: ids, query: r.URL.Query(), body: body, spared: ours}
	failure := a.faults.takeFailure(r.Method, path, ours)
	if failure != nil && !failure.AfterEffect {
		return refuse(failure.err())
	}
	result, err := handle(c)
	if failure != nil {
		return refuse(failure.err())
	}
	return result, err
}

// decode reads the request's body into request, over what it holds.
func (c *call) decode(request any) error {
	if len(bytes.TrimSpace(c.body)) == 0 {
		return nil
	}
	err := json.Unmarshal(c.body, request)
	if wrongType, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return invalid(wrongType.Field, "has the wrong type")
	}
	if err != nil {
		return fail("json_error", "invalid JSON: %v", err)
	}
	var removed struct {
		Datacenter json.RawMessage `json:"datacenter"`
	}
	if json.Unmarshal(c.body, &removed) == nil && removed.Datacenter != nil {
		return invalid("datacenter", "was removed; use location")
	}
	return nil
}

// withBody adapts a handler that takes a JSON request.
func withBody[R any](handle func(*call, R) (reply, error)) handler {
	return func(c *call) (reply, error) {
		var request R
		if err := c.decode(&request); err != nil {
			return refuse(err)
		}
		return handle(c, request)
	}
}
