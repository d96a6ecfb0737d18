package invitation

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func scene(network spec.Network) (*hkctlv1.Record, *spec.Cluster) {
	cluster := &spec.Cluster{
		Name: "prod", Network: network, ControlPlanes: []spec.Pool{{Name: "cp", Type: "cx23", Location: "fsn1", Count: 1}},
		Workers: []spec.Pool{{Name: "general", Type: "cx23", Location: "fsn1", Count: 1}, {Name: "metal", External: true}},
	}
	cluster.Defaults()
	return &hkctlv1.Record{Name: "prod", Revisions: []*hkctlv1.Revision{{Number: 1}}}, cluster
}

func inviting(pool, name string) *hkctlv1.Invitation {
	return &hkctlv1.Invitation{Pool: pool, Node: name, TokenHash: []byte(name), ExpiresAt: timestamppb.New(now.Add(time.Hour))}
}

func guestAt(host int) Guest {
	source := netip.AddrFrom4([4]byte{203, 0, 113, byte(host)})
	return Guest{Source: source, KeyHash: []byte{byte(host)}, Facts: &hkctlv1.MachineFacts{Arch: hkctlv1.Arch_ARCH_AMD64, LocalIpv4: source.String()}}
}

func expectError(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q", err, text)
	}
}

func TestOnlyAFreeNameInAnExternalPoolIsInvited(t *testing.T) {
	for _, c := range []struct{ pool, name, refusal string }{
		{"metal", "db-1", ""},
		{"metal", "prod-metal-1", ""},
		{"cp", "db-1", "not an external pool"},
		{"general", "db-1", "not an external pool"},
		{"nope", "db-1", "no pool"},
		{"metal", "", "cannot be a node's name"},
		{"metal", "db.example", "cannot be a node's name"},
		{"metal", "db\n", "cannot be a node's name"},
		{"metal", strings.Repeat("a", 64), "cannot be a node's name"},
		{"metal", "prod-general-7", "its own servers"},
		{"metal", "prod-nat-1", "its own servers"},
	} {
		r, cluster := scene(spec.Network{Private: spec.Off})
		expectError(t, Add(r, cluster, inviting(c.pool, c.name), now), c.refusal)
	}
}

func TestOpenInvitationsAreBoundedAndExpiredOnesMakeRoom(t *testing.T) {
	r, cluster := scene(spec.Network{Private: spec.Off})
	for i := range MaxOpen {
		expectError(t, Add(r, cluster, inviting("metal", fmt.Sprint("db-", i)), now), "")
	}
	expectError(t, Add(r, cluster, inviting("metal", "db-0"), now), "")
	expectError(t, Add(r, cluster, inviting("metal", "more"), now), "are open")
	expectError(t, Add(r, cluster, inviting("metal", "more"), now.Add(time.Hour)), "")
}

func TestUnfitGuestUsesNothingUp(t *testing.T) {
	for refusal, spoil := range map[string]func(*Guest){
		"behind NAT":              func(g *Guest) { g.Facts.LocalIpv4 = "192.168.1.2" },
		"amd64 or arm64":          func(g *Guest) { g.Facts = nil },
		"needs a public IPv4":     func(g *Guest) { g.Source = netip.MustParseAddr("2001:db8::1") },
		"has this machine's addr": func(g *Guest) { *g = guestAt(1) },
	} {
		r, cluster := scene(spec.Network{Private: spec.Off})
		expectError(t, Accept(r, cluster, inviting("metal", "db-1"), guestAt(1), now), "")
		expectError(t, Add(r, cluster, inviting("metal", "db-2"), now), "")
		before, guest := proto.CloneOf(r), guestAt(2)
		spoil(&guest)
		if expectError(t, Accept(r, cluster, r.GetInvitations()[0], guest, now), refusal); !proto.Equal(before, r) {
			t.Errorf("%s: the record changed", refusal)
		}
	}
}

func TestGuestsGetTheFreeAddressesOfTheVSwitch(t *testing.T) {
	r, cluster := scene(spec.Network{VSwitch: &spec.VSwitch{ID: 1, VLAN: 4000, Subnet: netip.MustParsePrefix("10.0.255.0/29")}})
	accept := func(host int, want string) {
		t.Helper()
		name := fmt.Sprint("db-", host)
		expectError(t, Accept(r, cluster, inviting("metal", name), guestAt(host), now), "")
		if n := r.GetNodes()[name]; n.GetServer().GetPrivateIp() != want || n.GetExternal().GetId() >= 0 || node.IsControlPlane(n) {
			t.Errorf("got %v, want a worker at %s with a negative ID", n, want)
		}
	}
	for host := 2; host <= 6; host++ {
		accept(host, fmt.Sprint("10.0.255.", host))
	}
	expectError(t, Accept(r, cluster, inviting("metal", "db-7"), guestAt(7), now), "no free address")
	node.Lose(r.GetNodes()["db-4"])
	node.Forget(r, "db-4")
	accept(7, "10.0.255.4")
}

func TestNoGuestTakesAPodRangeThatAPoolNeeds(t *testing.T) {
	r, cluster := scene(spec.Network{Private: spec.Off, PodCIDR: netip.MustParsePrefix("10.42.0.0/22")})
	for host := range 2 {
		expectError(t, Accept(r, cluster, inviting("metal", fmt.Sprint("db-", host)), guestAt(host), now), "")
	}
	expectError(t, Add(r, cluster, inviting("metal", "db-2"), now), "the pod range 10.42.0.0/22 has no room")
}
