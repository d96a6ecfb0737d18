// Package proxy carries hkctl's connections to servers through the proxy that the environment names.
// TLS runs inside the tunnel, so a proxy sees addresses and nothing else.
package proxy

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpproxy"
)

// Variable names a proxy for servers alone, or is "none".
const Variable = "HKCTL_PROXY"

// Dialer opens a connection, as net.Dialer does.
type Dialer = func(ctx context.Context, network, address string) (net.Conn, error)

// FromEnvironment returns a dialer that goes through HKCTL_PROXY or, without that, through
// HTTPS_PROXY unless NO_PROXY exempts the address. With no proxy it is direct.
func FromEnvironment(getenv func(string) string, direct Dialer) (Dialer, error) {
	for _, variable := range []string{Variable, "HTTPS_PROXY", "https_proxy"} {
		value := strings.TrimSpace(getenv(variable))
		if value == "" {
			continue
		}
		if variable == Variable && value == "none" {
			break
		}
		address, err := parse(variable, value)
		if err != nil {
			return nil, err
		}
		through := tunnel{variable: variable, proxy: address, direct: direct}.dial
		if variable == Variable {
			return through, nil
		}
		return except(cmp.Or(getenv("NO_PROXY"), getenv("no_proxy")), direct, through), nil
	}
	return direct, nil
}

// except applies NO_PROXY by the rules that net/http follows for Hetzner's API.
func except(noProxy string, direct, through Dialer) Dialer {
	choose := (&httpproxy.Config{HTTPSProxy: "proxy", NoProxy: noProxy}).ProxyFunc()
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		if chosen, err := choose(&url.URL{Scheme: "https", Host: address}); err == nil && chosen == nil {
			return direct(ctx, network, address)
		}
		return through(ctx, network, address)
	}
}

// parse returns a URL that has a port. Its error leaves out the value, which may hold a password.
func parse(variable, value string) (*url.URL, error) {
	if !strings.Contains(value, "://") {
		value = "http://" + value
	}
	defaultPorts := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}
	parsed, err := url.Parse(value)
	if err != nil || parsed.Hostname() == "" || defaultPorts[parsed.Scheme] == "" || strings.Trim(parsed.Path, "/")+parsed.RawQuery+parsed.Fragment != "" {
		return nil, fmt.Errorf("%s is not a proxy's address; use http://[USER:PASSWORD@]HOST:PORT, https://... or socks5://..., or set %s=none", variable, Variable)
	}
	parsed.Host = net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPorts[parsed.Scheme]))
	return parsed, nil
}
