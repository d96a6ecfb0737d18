package hetzner

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

type service struct {
	Protocol        string          `json:"protocol"`
	ListenPort      uint16          `json:"listen_port"`
	DestinationPort uint16          `json:"destination_port"`
	ProxyProtocol   bool            `json:"proxyprotocol"`
	HTTP            json.RawMessage `json:"http,omitempty"`
	HealthCheck     healthCheck     `json:"health_check"`
}

type healthCheck struct {
	Protocol string     `json:"protocol"`
	Port     uint16     `json:"port"`
	Interval int        `json:"interval"`
	Timeout  int        `json:"timeout"`
	Retries  int        `json:"retries"`
	HTTP     *httpCheck `json:"http,omitempty"`
}

type httpCheck struct {
	Domain      *string  `json:"domain"`
	Path        string   `json:"path"`
	Response    string   `json:"response,omitempty"`
	StatusCodes []string `json:"status_codes,omitempty"`
	TLS         bool     `json:"tls"`
}

// amended returns the service with the request's fields laid over it.
func (s service) amended(request json.RawMessage) (service, error) {
	s.HTTP = slices.Clone(s.HTTP)
	if s.HealthCheck.HTTP != nil {
		s.HealthCheck.HTTP = new(*s.HealthCheck.HTTP)
	}
	if err := json.Unmarshal(request, &s); err != nil {
		return s, invalid("services", "%v", err)
	}
	switch s.Protocol {
	case "http":
		s.ListenPort, s.DestinationPort = cmp.Or(s.ListenPort, 80), cmp.Or(s.DestinationPort, 80)
	case "https":
		s.ListenPort, s.DestinationPort = cmp.Or(s.ListenPort, 443), cmp.Or(s.DestinationPort, 80)
	case "tcp":
	default:
		return s, invalid("protocol", "must be tcp, http or https")
	}
	check := &s.HealthCheck
	check.Port = cmp.Or(check.Port, s.DestinationPort)
	switch {
	case s.ListenPort == 0 || s.DestinationPort == 0:
		return s, invalid("listen_port", "listen_port and destination_port are required")
	case check.Protocol != "tcp" && check.Protocol != "http":
		return s, invalid("health_check", "protocol must be tcp or http")
	case check.Interval < 3 || check.Interval > 60 || check.Timeout < 1 || check.Timeout > check.Interval:
		return s, invalid("health_check", "interval must be 3 to 60 seconds, and timeout no longer than it")
	}
	return s, nil
}

func (b *balancer) serviceOn(port uint16) int {
	return slices.IndexFunc(b.services, func(s service) bool { return s.ListenPort == port })
}

func (b *balancer) addService(_ *project, request json.RawMessage) error {
	s, err := service{HealthCheck: healthCheck{Protocol: "tcp", Interval: 15, Timeout: 10, Retries: 3}}.amended(request)
	switch {
	case err != nil:
		return err
	case b.serviceOn(s.ListenPort) >= 0:
		return fail("source_port_already_used", "port %d is already used", s.ListenPort)
	case len(b.services) >= b.balancerType.MaxServices:
		return overLimit("services_per_load_balancer_limit")
	}
	b.services = append(b.services, s)
	return nil
}

func (b *balancer) updateService(_ *project, request json.RawMessage) error {
	var key service
	if err := json.Unmarshal(request, &key); err != nil {
		return invalid("listen_port", "%v", err)
	}
	i := b.serviceOn(key.ListenPort)
	if i < 0 {
		return fail("not_found", "no service listens on port %d", key.ListenPort)
	}
	s, err := b.services[i].amended(request)
	if err == nil {
		b.services[i] = s
	}
	return err
}

func (b *balancer) deleteService(_ *project, req schema.LoadBalancerDeleteServiceRequest) error {
	i := b.serviceOn(uint16(req.ListenPort))
	if i < 0 {
		return fail("not_found", "no service listens on port %d", req.ListenPort)
	}
	b.services = slices.Delete(b.services, i, i+1)
	return nil
}
