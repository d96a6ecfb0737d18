package cli

import (
	"context"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/k3srelease"
	"github.com/hkctl/hkctl/controller/internal/adapter/robot"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// project is the Hetzner project that the token opens.
type project struct {
	*hetznerapi.Client
	token       string
	fingerprint string
}

// project reads the token. It makes no request.
func (a *app) project() (*project, error) {
	token, err := hetznerapi.FindToken(a.getenv)
	if err != nil {
		return nil, refuse(err)
	}
	endpoint := a.endpoints().GetHetzner()
	return &project{
		Client:      hetznerapi.New(hetznerapi.Options{Token: token, Endpoint: endpoint, Transport: a.env.Transport, OnWait: a.notice}),
		token:       token,
		fingerprint: home.Fingerprint(endpoint, token),
	}, nil
}

// endpoints are the overrides of outside addresses.
func (a *app) endpoints() *hkctlv1.Endpoints {
	get := func(name string) string { return strings.TrimSpace(a.getenv(name)) }
	return &hkctlv1.Endpoints{
		Hetzner: get("HCLOUD_ENDPOINT"), K3SReleases: get("HKCTL_K3S_RELEASES"),
		K3SChannels: get("HKCTL_K3S_CHANNELS"), ChartMirror: get("HKCTL_CHART_MIRROR"), Robot: get("HKCTL_ROBOT_ENDPOINT"),
	}
}

func (a *app) checkRobot(ctx context.Context, credentials spec.Robot) error {
	return robot.Client{Credentials: credentials, Endpoint: a.endpoints().GetRobot(), Transport: a.env.Transport}.Check(ctx)
}

func (a *app) releases() k3srelease.Source {
	endpoints := a.endpoints()
	return k3srelease.Source{Channels: endpoints.GetK3SChannels(), Downloads: endpoints.GetK3SReleases(), Transport: a.env.Transport}
}

func (a *app) home() (home.Home, error) { return home.Locate(a.getenv) }
