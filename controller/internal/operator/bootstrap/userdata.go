package bootstrap

import (
	cloudinit "github.com/hkctl/hkctl/cloud-init"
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

func (r *run) userDataBeside(pool spec.Pool, name, address string) userData {
	return func(hkctlv1.Arch) (string, error) {
		join := layout.Join{Controllers: client.OnPort(layout.ControllerPort, address), CA: r.Saved.CA, Token: r.token(name)}
		if !pool.PublicIPv4.On() {
			join.Gateway = r.infrastructure.GetNetworkGateway()
		}
		return cloudinit.UserData{Join: join, Stock: r.Cluster.OSOf(pool).Stock()}.Render()
	}
}

func (r *run) pins(arch hkctlv1.Arch) cloudinit.Pins {
	return cloudinit.Pins{
		Agent:      libexec.SHA256(r.Programs, layout.AgentProgram, arch),
		Controller: libexec.SHA256(r.Programs, layout.ControllerProgram, arch),
	}
}
