// Package metrics serves the controller's view of the cluster to Prometheus.
package metrics

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hkctl/hkctl/controller/internal/adapter/clusterstate"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/observed"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	source observed.Source = "metrics"

	requestTimeout = 10 * time.Second
	maxScrapes     = 4
)

// Server serves /metrics while the cluster file asks for that. Every controller runs one.
type Server struct {
	*clusterstate.Shared
	Listen func(ctx context.Context, address string) (net.Listener, error)
	// Status returns the cluster's latest, or nil.
	Status func() *hkctlv1.ClusterStatus
	// Hetzner returns the client, which counts its requests.
	Hetzner func() *hetznerapi.Client
}

// Run follows the cluster file until the context ends.
func (s Server) Run(ctx context.Context) {
	port, stop := 0, func() {}
	defer func() { stop() }()
	s.Loop(ctx, func(w clusterstate.World) {
		wanted := 0
		if settings := w.Spec.Controller.Metrics; settings.Enabled {
			wanted = settings.Port
		}
		if wanted != port {
			stop()
			port, stop = 0, func() {}
		}
		var report observed.Report
		if wanted != port {
			if listener, err := s.Listen(ctx, ":"+strconv.Itoa(wanted)); err != nil {
				report.Findings = finding.List{finding.MetricsUnserved.Newf("%s serves no metrics: %v", s.Self(), err)}
			} else {
				port, stop = wanted, s.serve(listener)
			}
		}
		s.Observed.Report(source, report)
	})
}

func (s Server) serve(listener net.Listener) (stop func()) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes}))
	server := &http.Server{
		Handler: routes, ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		ReadTimeout: requestTimeout, WriteTimeout: requestTimeout,
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = server.Serve(listener) // It outlasts every error but the closing of its listener.
	}()
	return func() {
		server.Close()
		<-ended
	}
}
