package hetzner

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/lab/machine"
)

// Fault is a way for Hetzner to go wrong.
type Fault struct {
	Name string
	// Args lists the arguments; those in brackets are optional.
	Args    string
	Summary string
	// inject holds the API's lock, and returns what to print.
	inject func(p *project, args arguments) (string, error)
}

// Faults lists the faults that Inject knows. A COUNT is 1 by default, and may be "always".
func Faults() []Fault {
	return []Fault{
		{"sold-out", "TYPE [LOCATION]", "A server type is listed as unavailable, and creates fail", changeOffers(func(_ *project, o *schema.ServerTypeLocation) {
			o.Available, o.Recommended = false, false
		})},
		{"sold-out-unlisted", "TYPE [LOCATION]", "Creates and resizes fail although the type is listed as available", changeOffers(func(p *project, o *schema.ServerTypeLocation) {
			p.faults.hiddenShortages = append(p.faults.hiddenShortages, o)
		})},
		{"deprecate", "TYPE [LOCATION]", "A server type is to be withdrawn in a month", changeOffers(func(_ *project, o *schema.ServerTypeLocation) {
			o.Deprecation = deprecation(now().AddDate(0, 1, 0))
		})},
		{"deprecate-image", "NAME [DAYS]", "A system image is to be withdrawn in 30 days, or in DAYS", deprecateImage},
		{"quota", "LIMIT [KIND]", "The account may have only so many servers, or resources of KIND", setQuota},
		{"rate-limit", "[DURATION]", "The project's budget is spent, and starts to refill after DURATION", drainBudget},
		{"revoke-token", "", "HCLOUD_TOKEN is no longer accepted", changeGrant(func(g *grant) { g.revoked = true })},
		{"read-only-token", "", "HCLOUD_TOKEN may only read", changeGrant(func(g *grant) { g.readOnly = true })},
		{"second-token", "", "Prints another valid token of the project", func(p *project, _ arguments) (string, error) {
			return p.issueToken(grant{project: p}), nil
		}},
		{"other-project-token", "", "Prints a token of another, empty project", func(p *project, _ arguments) (string, error) {
			return p.issueToken(grant{}), nil
		}},
		{"api-error", "CODE [COUNT] [PATH]", "Requests fail with one of Hetzner's error codes", func(p *project, args arguments) (string, error) {
			return failRequests(Failure{Code: args[0]})(p, args[1:])
		}},
		{"server-error", "[COUNT] [PATH]", "Requests fail with status 500", failRequests(Failure{Code: "server_error"})},
		{"locked", "[COUNT] [PATH]", "POST requests meet a locked resource", failRequests(Failure{Code: "locked", Method: http.MethodPost})},
		{"conflict", "[COUNT] [PATH]", "POST requests meet a concurrent change", failRequests(Failure{Code: "conflict", Method: http.MethodPost})},
		{"create-timeout", "[COUNT] [PATH]", "A create of a server, or under PATH, happens but is answered with 504",
			failRequests(Failure{Code: "timeout", Method: http.MethodPost, PathPrefix: "/servers", AfterEffect: true})},
		{"empty-list", "[COUNT] [KIND]", "Listings of servers, or of KIND, come back empty",
			countDown("servers", func(f *faultState) *counters { return &f.emptyLists })},
		{"shifting-list", "[COUNT] [KIND]", "Listings of servers, or of KIND, miss one entry",
			countDown("servers", func(f *faultState) *counters { return &f.shiftingLists })},
		{"failed-action", "[COUNT] [COMMAND]", "A create_server action, or COMMAND, ends in an error",
			countDown("create_server", func(f *faultState) *counters { return &f.failedActions })},
		{"stays-off", "[COUNT] [SERVER]", "A new server does not start, although its actions succeed",
			countDown("", func(f *faultState) *counters { return &f.staysOff })},
		{"slow-detach", "[COUNT] [SERVER]", "A deleted server keeps its volumes and floating IPs for half a minute",
			countDown("", func(f *faultState) *counters { return &f.slowDetach })},
		{"power-off", "SERVER", "A server loses power", onServer(func(p *project, s *server) { p.pressButton(s, machine.PowerOff) })},
		{"power-on", "SERVER", "A server is switched on", onServer(func(p *project, s *server) { p.pressButton(s, machine.PowerOn) })},
		{"reset", "SERVER", "A server loses power and starts again", onServer(func(p *project, s *server) { p.pressButton(s, machine.Reset) })},
		{"delete-server", "SERVER", "Someone deletes a server behind the cluster's back", onServer(func(p *project, s *server) { p.deleteServer(s) })},
	}
}

// ErrUnknownFault is returned by Inject for a name that Faults does not list.
var ErrUnknownFault = errors.New("unknown fault")

// Inject causes a fault in the main project, and returns what it has to say.
func (a *API) Inject(name string, args ...string) (string, error) {
	faults := Faults()
	i := slices.IndexFunc(faults, func(f Fault) bool { return f.Name == name })
	if i < 0 {
		return "", fmt.Errorf("%w %q", ErrUnknownFault, name)
	}
	if err := machine.CheckArguments(name, faults[i].Args, args); err != nil {
		return "", err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	return faults[i].inject(a.main, args)
}

type arguments []string

func (a arguments) at(i int, fallback string) string {
	if i < len(a) {
		return a[i]
	}
	return fallback
}

func (a arguments) count() (int, error) {
	text := a.at(0, "1")
	if text == "always" {
		return -1, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 {
		return 0, fmt.Errorf("COUNT is %q; give a positive number or \"always\"", text)
	}
	return n, nil
}

type injector = func(*project, arguments) (string, error)

func changeOffers(change func(*project, *schema.ServerTypeLocation)) injector {
	return func(p *project, args arguments) (string, error) {
		t, err := p.catalogue.serverType(args[0])
		if err != nil {
			return "", fmt.Errorf("no server type is named %q", args[0])
		}
		location := args.at(1, "")
		if location != "" && t.offerIn(location) == nil {
			return "", fmt.Errorf("%s is not sold in %q", t.Name, location)
		}
		for i := range t.Locations {
			if location == "" || t.Locations[i].Name == location {
				change(p, &t.Locations[i])
			}
		}
		return "", nil
	}
}

func setQuota(p *project, args arguments) (string, error) {
	kinds := []string{"server", "primary_ip", "floating_ip", "network", "placement_group", "load_balancer", "volume"}
	kind := args.at(1, "server")
	limit, err := strconv.Atoi(args[0])
	if err != nil || limit < 0 || !slices.Contains(kinds, kind) {
		return "", fmt.Errorf("LIMIT must be 0 or more, and KIND one of %s", strings.Join(kinds, ", "))
	}
	if p.faults.quotas == nil {
		p.faults.quotas = map[string]int{}
	}
	p.faults.quotas[kind] = limit
	return "", nil
}

func drainBudget(p *project, args arguments) (string, error) {
	d, err := time.ParseDuration(args.at(0, "0s"))
	if err != nil || d > 24*time.Hour {
		return "", fmt.Errorf("DURATION is %q; give one such as 30s, of at most a day", args[0])
	}
	if p.budget.bucket == nil {
		p.budget = newBudget(requestsPerHour)
	}
	p.budget.drain(d)
	return "", nil
}

func changeGrant(change func(*grant)) injector {
	return func(p *project, _ arguments) (string, error) {
		change(p.tokens[p.token])
		return "", nil
	}
}

func failRequests(template Failure) injector {
	return func(p *project, args arguments) (_ string, err error) {
		f := template
		f.PathPrefix = args.at(1, f.PathPrefix)
		if f.Count, err = args.count(); err == nil {
			p.faults.addFailure(f)
		}
		return "", err
	}
}

func countDown(subject string, of func(*faultState) *counters) injector {
	return func(p *project, args arguments) (string, error) {
		count, err := args.count()
		if err == nil {
			of(&p.faults).add(args.at(1, subject), count)
		}
		return "", err
	}
}

func onServer(act func(*project, *server)) injector {
	return func(p *project, args arguments) (string, error) {
		s, ok := p.servers.lookup(args[0])
		if !ok {
			return "", fmt.Errorf("no server is named %q", args[0])
		}
		if s.busy > 0 {
			return "", fmt.Errorf("server %q is busy with another action; try again", args[0])
		}
		act(p, s)
		return "", nil
	}
}
