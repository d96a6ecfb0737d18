package record

import (
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// K3sToken returns the full token that a node joins with, which pins k3s's CA.
// Only control planes get the server's. It is empty until etcd is founded.
func (v *View) K3sToken(n *hkctlv1.NodeRecord) string {
	switch hash := v.GetFounding().GetK3SCaHash(); {
	case hash == "":
		return ""
	case node.IsControlPlane(n):
		return "K10" + hash + "::server:" + v.GetSecrets().GetK3SServerPassword()
	default:
		return "K10" + hash + "::node:" + v.K3sAgentPassword(v.JoinVia(n))
	}
}

// K3sAgentPassword returns the one that a server accepts, which changes with the restart that a rotation causes.
func (v *View) K3sAgentPassword(server *hkctlv1.NodeRecord) string {
	if previous := v.GetSecrets().GetK3SRotation().GetPreviousAgentPassword(); previous != "" && !v.hasCurrentTokens(server) {
		return previous
	}
	return v.GetSecrets().GetK3SAgentPassword()
}

func (v *View) hasCurrentTokens(server *hkctlv1.NodeRecord) bool {
	revision, _ := v.Revision(server.GetRevision())
	return revision.GetTokenEpoch() == v.Current().GetTokenEpoch()
}

// Program returns the SHA-256 of one of hkctl's programs, or "" if the cluster does not have it.
func Program(programs *hkctlv1.Programs, name string, arch hkctlv1.Arch) string {
	for _, program := range programs.GetPrograms() {
		if program.GetName() == name && program.GetArch() == arch {
			return program.GetSha256()
		}
	}
	return ""
}
