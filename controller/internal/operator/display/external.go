package display

import (
	"cmp"
	"time"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Invitation is the JSON form of one. It has no secret.
type Invitation struct {
	Node      string    `json:"node"`
	Pool      string    `json:"pool"`
	ExpiresAt time.Time `json:"expires_at"`
	InvitedBy string    `json:"invited_by"`
}

// InvitationOf returns the JSON form of an invitation.
func InvitationOf(i *hkctlv1.Invitation) Invitation {
	return Invitation{Node: i.GetNode(), Pool: i.GetPool(), ExpiresAt: timeOf(i.GetExpiresAt()).Truncate(time.Second), InvitedBy: i.GetInvitedBy()}
}

// Expiry says when it ends.
func (i Invitation) Expiry() string { return i.ExpiresAt.Format("2006-01-02 15:04 UTC") }

func (p *Printer) invitations(open []*hkctlv1.Invitation) {
	if len(open) == 0 {
		return
	}
	rows := [][]Cell{Row(Faint, "INVITED", "POOL", "UNTIL", "BY")}
	for _, i := range each(open, InvitationOf) {
		rows = append(rows, Row(Plain, i.Node, i.Pool, i.Expiry(), i.InvitedBy))
	}
	p.Blank()
	p.Table("", rows)
}

func typeOf(n *hkctlv1.NodeStatus) string {
	if n.GetExternal() {
		return "external"
	}
	return cmp.Or(n.GetServerType(), "-")
}
