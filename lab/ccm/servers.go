package ccm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
)

const (
	cacheModeVariable = "HCLOUD_SERVER_CACHE_MODE"
	cacheAgeVariable  = "HCLOUD_SERVER_CACHE_MAX_AGE"
)

// cacheMode says how a server that is not in the cache is found.
type cacheMode string

const (
	// cacheAll lists the whole project, and believes that the listing is complete.
	cacheAll cacheMode = "all"
	// cacheOne asks for the server, and keeps it.
	cacheOne cacheMode = "one"
	// cacheOff asks for the server every time.
	cacheOff cacheMode = "off"
)

// serverKey has an ID or a name.
type serverKey struct {
	id   int64
	name string
}

type cachedServer struct {
	*hcloud.Server
	read time.Time
}

// serverCache decides how many requests the CCM makes.
type serverCache struct {
	api    *hcloud.ServerClient
	mode   cacheMode
	maxAge time.Duration
	// turn is held across requests. A mutex would stop virtual time.
	turn    chan struct{}
	entries map[serverKey]cachedServer
}

func newServerCache(api *hcloud.ServerClient, getenv func(string) string) (*serverCache, error) {
	mode := cmp.Or(cacheMode(getenv(cacheModeVariable)), cacheAll)
	if !slices.Contains([]cacheMode{cacheAll, cacheOne, cacheOff}, mode) {
		return nil, fmt.Errorf("invalid value for %q, expect one of: all,one,off", cacheModeVariable)
	}
	maxAge, err := time.ParseDuration(cmp.Or(getenv(cacheAgeVariable), "10s"))
	if err != nil {
		return nil, fmt.Errorf("invalid value for %q: %w", cacheAgeVariable, err)
	}
	return &serverCache{api: api, mode: mode, maxAge: maxAge, turn: make(chan struct{}, 1), entries: map[serverKey]cachedServer{}}, nil
}

func (s *serverCache) lock() (unlock func()) {
	s.turn <- struct{}{}
	return func() { <-s.turn }
}

// find returns nil if there is no such server.
func (s *serverCache) find(ctx context.Context, key serverKey, maxAge time.Duration) (*hcloud.Server, error) {
	if s.mode == cacheOff {
		return s.fetch(ctx, key)
	}
	defer s.lock()()
	if entry, ok := s.entries[key]; ok && time.Since(entry.read) <= maxAge {
		return entry.Server, nil
	}
	if s.mode == cacheAll {
		if err := s.list(ctx); err != nil {
			return nil, err
		}
		return s.entries[key].Server, nil
	}
	server, err := s.fetch(ctx, key)
	if server != nil {
		s.keep(server)
	}
	return server, err
}

// all lists the project in every mode, unless each entry is fresh. Like the real
// one, it so takes the few servers that cacheOne has just read for all there are.
func (s *serverCache) all(ctx context.Context) (servers []*hcloud.Server, err error) {
	defer s.lock()()
	stale := len(s.entries) == 0
	for _, entry := range s.entries {
		stale = stale || time.Since(entry.read) > s.maxAge
	}
	if stale {
		err = s.list(ctx)
	}
	for key, entry := range s.entries {
		if key.name == "" {
			servers = append(servers, entry.Server)
		}
	}
	return servers, err
}

func (s *serverCache) fetch(ctx context.Context, key serverKey) (server *hcloud.Server, err error) {
	if key.name != "" {
		server, _, err = s.api.GetByName(ctx, key.name)
	} else {
		server, _, err = s.api.GetByID(ctx, key.id)
	}
	return server, err
}

func (s *serverCache) list(ctx context.Context) error {
	servers, err := s.api.All(ctx)
	if err != nil {
		return err
	}
	clear(s.entries)
	for _, server := range servers {
		s.keep(server)
	}
	return nil
}

func (s *serverCache) keep(server *hcloud.Server) {
	entry := cachedServer{server, time.Now()}
	s.entries[serverKey{id: server.ID}], s.entries[serverKey{name: server.Name}] = entry, entry
}
