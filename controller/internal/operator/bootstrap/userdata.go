package bootstrap

import (
	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/client"
	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// userData renders a server's user data once its architecture is known.
type userData func(hkctlv1.Arch) (string, error)

func (r *run) firstUserData(pool spec.Pool) userData {
	return func(arch hkctlv1.Arch) (string, error) {
		setup := r.Saved.Setup
		data := cloudinit.UserData{
			Join:  layout.Join{Controllers: client.OnPort(layout.ControllerPort, "127.0.0.1"), CA: r.Saved.CA, Token: setup.FirstToken},
			Claim: &layout.Claim{CA: r.Saved.CA, Certificate: setup.Claim.Certificate, Key: setup.Claim.Key},
			Stock: r.usesStockImage(pool, arch),
		}
		if r.needsPrograms(pool, arch) {
			data.Pins = r.pins(arch)
		}
		if pool.PrivateOnly() {
			data.Join.Gateway = r.infrastructure.GetNetworkGateway()
		}
		return data.Render()
	}
}

func (r *run) natUserData(pool spec.Pool, first *hetznerapi.Server) userData {
	return func(arch hkctlv1.Arch) (string, error) {
		return cloudinit.UserData{
			Join:  layout.Join{Controllers: client.OnPort(layout.ControllerPort, first.GetPrivateIp()), CA: r.Saved.CA, Token: r.Saved.Setup.NATToken},
			Stock: r.usesStockImage(pool, arch),
		}.Render()
	}
}

func (r *run) pins(arch hkctlv1.Arch) cloudinit.Pins {
	return cloudinit.Pins{
		Agent:      libexec.SHA256(r.Programs, layout.AgentProgram, arch),
		Controller: libexec.SHA256(r.Programs, layout.ControllerProgram, arch),
	}
}
