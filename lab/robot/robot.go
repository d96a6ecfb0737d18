// Package robot is a stand-in for the web service of Hetzner's Robot: its list of dedicated servers, their
// names and their resets. The answers have the shapes of the samples in github.com/syself/hrobot-go, the CCM's client.
package robot

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"

	"github.com/syself/hrobot-go/models"
)

// Path is where a lab serves it, beside the /v1 of the Cloud API.
const Path = "/robot"

// Machine is a dedicated server.
type Machine struct {
	Number int
	Name   string
	IPv4   netip.Addr
	Off    bool
}

// Machines are the account's dedicated servers.
type Machines interface {
	List() []Machine
	// Press presses the reset button (hw) or the power button (power).
	Press(ctx context.Context, m Machine, button string) error
}

// API is one Robot account.
type API struct {
	User, Password string

	machines Machines
	mux      *http.ServeMux
	mu       sync.Mutex
	renamed  map[int]string
	requests []string
}

// New returns an account with a web service user of its own.
func New(machines Machines) *API {
	a := &API{User: "#ws+" + rand.Text()[:8], Password: rand.Text(), machines: machines, mux: http.NewServeMux(), renamed: map[int]string{}}
	a.mux.HandleFunc("GET "+Path+"/server", a.list)
	a.mux.HandleFunc("GET "+Path+"/server/{number}", a.on(a.server))
	a.mux.HandleFunc("POST "+Path+"/server/{number}", a.on(a.rename))
	a.mux.HandleFunc("GET "+Path+"/reset/{number}", a.on(resetOptions))
	a.mux.HandleFunc("POST "+Path+"/reset/{number}", a.on(a.reset))
	a.mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusNotFound, models.ErrorCodeNotFound, "Not Found")
	})
	return a
}

// Requests lists all requests so far, as "METHOD /path".
func (a *API) Requests() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.requests)
}

// Rename gives a server another name in Robot.
func (a *API) Rename(number int, name string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.renamed[number] = name
}

// Owns reports whether an address is that of one of the account's servers.
func (a *API) Owns(address netip.Addr) bool {
	return slices.ContainsFunc(a.machines.List(), func(m Machine) bool { return m.IPv4 == address })
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	a.requests = append(a.requests, r.Method+" "+r.URL.Path)
	a.mu.Unlock()
	if user, password, _ := r.BasicAuth(); user != a.User || password != a.Password {
		fail(w, http.StatusUnauthorized, models.ErrorCodeUnauthorized, "Unauthorized")
		return
	}
	a.mux.ServeHTTP(w, r)
}

func (a *API) on(handle func(http.ResponseWriter, *http.Request, Machine)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		for _, m := range a.machines.List() {
			if strconv.Itoa(m.Number) == r.PathValue("number") {
				handle(w, r, m)
				return
			}
		}
		fail(w, http.StatusNotFound, models.ErrorCodeServerNotFound, "Server not found")
	}
}

func (a *API) render(m Machine) models.ServerResponse {
	a.mu.Lock()
	defer a.mu.Unlock()
	return models.ServerResponse{Server: models.Server{
		ServerIP: m.IPv4.String(), IP: []string{m.IPv4.String()}, ServerNumber: m.Number, Name: cmp.Or(a.renamed[m.Number], m.Name),
		Product: "Server Auction", Dc: "FSN1-DC10", Traffic: "unlimited", Status: "ready",
	}}
}

func (a *API) list(w http.ResponseWriter, _ *http.Request) {
	var all []models.ServerResponse
	for _, m := range a.machines.List() {
		all = append(all, a.render(m))
	}
	if len(all) == 0 {
		fail(w, http.StatusNotFound, models.ErrorCodeServerNotFound, "No server found")
		return
	}
	answer(w, http.StatusOK, all)
}

func (a *API) server(w http.ResponseWriter, _ *http.Request, m Machine) {
	answer(w, http.StatusOK, a.render(m))
}

func (a *API) rename(w http.ResponseWriter, r *http.Request, m Machine) {
	a.Rename(m.Number, r.PostFormValue("server_name"))
	a.server(w, r, m)
}

func resetOptions(w http.ResponseWriter, _ *http.Request, m Machine) {
	status := "running"
	if m.Off {
		status = "shut off"
	}
	answer(w, http.StatusOK, models.ResetResponse{Reset: models.Reset{
		ServerIP: m.IPv4.String(), ServerNumber: m.Number, Type: []string{models.ResetTypePower, models.ResetTypeHardware}, OperatingStatus: status,
	}})
}

func (a *API) reset(w http.ResponseWriter, r *http.Request, m Machine) {
	button := r.PostFormValue("type")
	if button != models.ResetTypePower && button != models.ResetTypeHardware {
		fail(w, http.StatusBadRequest, models.ErrorCodeInvalidInput, "invalid input")
	} else if err := a.machines.Press(r.Context(), m, button); err != nil {
		fail(w, http.StatusInternalServerError, models.ErrorCodeResetFailed, err.Error())
	} else {
		answer(w, http.StatusOK, models.ResetPostResponse{Reset: models.ResetPost{ServerIP: m.IPv4.String(), ServerNumber: m.Number, Type: button}})
	}
}

func fail(w http.ResponseWriter, status int, code models.ErrorCode, message string) {
	answer(w, status, models.ErrorResponse{Error: models.Error{Code: code, Message: message}})
}

func answer[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client sees a failure.
}
