package nodespec

import (
	cloudinit "github.com/hkctl/hkctl/cloud-init"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/record"
	"github.com/hkctl/hkctl/proto/layout"
)

// UserData returns what a pool's new server is told: where the controllers are, whom to trust, and its token.
func UserData(view *record.View, poolName, token string) (string, error) {
	pool, _ := hetznerdata.Pool(view.Spec, poolName)
	join := layout.Join{Controllers: view.ControllersForAgents(), CA: string(view.GetSecrets().GetCaCertificate()), Token: token}
	if !pool.PublicIPv4.On() {
		join.Gateway = view.GetInfrastructure().GetNetworkGateway()
	}
	return cloudinit.UserData{Join: join, Stock: view.Spec.OSOf(pool).Stock()}.Render()
}
