package provision_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/adapter/provision"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/lab/hetzner"
)

func TestAServersExtrasComeAndGo(t *testing.T) {
	inWorld(t, func(w *world) {
		pool := &w.cluster.Workers[0]
		pool.Volumes = []spec.Volume{{Name: "data", Size: 10 * spec.GiB, Mount: "/var/data"}}
		pool.FloatingIP, pool.Backups, pool.DeleteProtection, pool.ServerLabels = true, true, true, spec.Labels{"team": "web"}
		w.cluster.ReverseDNSDomain, w.cluster.DeleteProtection.Volumes = "example.com", true
		w.ensure()
		node := w.node("web", 1)
		id, bare := node.GetServer().GetId(), node.GetServer()
		w.ensureServer(node)
		server := w.server(id)
		if !server.Backups || !server.Protected || len(server.FloatingIPIDs) != 1 || server.Labels["team"] != "web" ||
			server.ReverseDNS[server.GetPublicIpv4()] != "prod-web-1.example.com" || node.GetServer().GetVolumes()[0].GetDevice() == "" {
			w.Errorf("listed %+v, recorded %v", server, node.GetServer())
		}
		before := w.client.Requests()
		w.ensureServer(node)
		if w.client.Requests() != before {
			w.Errorf("%d requests with nothing to do", w.client.Requests()-before)
		}

		node.Server = bare // As if killed before the record was saved.
		w.withoutWrites(func() { w.ensureServer(node) })
		w.refused(w.deleteServer(node), finding.LossNotApproved)
		w.losses = append(w.losses, loss.Server(id), loss.Backups(id), loss.FloatingIP(server.FloatingIPIDs[0]))
		w.refused(w.deleteServer(node), finding.ResourceProtected)

		pool.Volumes[0].Size, pool.Backups, pool.ServerLabels = 20*spec.GiB, false, nil
		w.ensureServer(node)
		volume, _, err := w.outside.Volume.GetByID(w.Context(), node.GetServer().GetVolumes()[0].GetId())
		w.ok(err)
		if server = w.server(id); volume.Size != 20 || !volume.Protection.Delete || server.Backups || server.Labels["team"] != "" {
			w.Errorf("volume %+v, server %+v", volume, server)
		}

		pool.DeleteProtection = false
		w.withoutWrites(func() { w.ensureServer(node) })
		w.losses = append(w.losses, loss.Protection(loss.OfServer, id))
		w.ensureServer(node)
		for range 2 {
			w.ok(w.deleteServer(node))
			settle()
			_, err := provision.DeleteFloatingIP(w.Context(), w.client, hetznerdata.FloatingIP{Resource: hetznerdata.Resource{ID: server.FloatingIPIDs[0]}}, w.approved())
			w.ok(err)
		}
		w.ok(provision.Prune(w.Context(), w.client, w.cluster, clusterID, w.approved()))
		if w.count("server")+w.count("floating_ip")+w.count("placement_group") != 0 || w.count("volume") != 1 {
			w.Errorf("left: %v", w.api.Resources())
		}
	})
}

func TestBackupsSwitchedOnOutsideAreNotDeleted(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		node := w.node("web", 1)
		w.finish(w.outside.Server.EnableBackup(w.Context(), &hcloud.Server{ID: node.GetServer().GetId()}, ""))
		w.withoutWrites(func() { w.ensureServer(node) })
	})
}

func TestAPrivateOnlyServerHasNoFirewall(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Workers[0].PublicIPv4, w.cluster.Workers[0].PublicIPv6 = spec.Off, spec.Off
		w.ensure()
		node := w.node("web", 1)
		w.withoutWrites(func() { w.ensureServer(node) })
		if server := w.server(node.GetServer().GetId()); server.HasPublicAddress() || server.GetPrivateIp() == "" || server.GetPrivateMac() == "" {
			w.Errorf("got %+v", server)
		}
	})
}

func TestChangeTypeLeavesTheServerRunning(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		id := w.node("cp", 1).GetServer().GetId()
		check := func(serverType string, status hetznerdata.Status) {
			w.Helper()
			if server := w.server(id); server.GetType() != serverType || server.Status != status {
				w.Errorf("got a %s that is %s", server.GetType(), server.Status)
			}
		}
		w.ok(provision.ChangeType(w.Context(), w.client, id, "cx33"))
		check("cx33", hetznerdata.StatusRunning)
		w.refused(provision.ChangeType(w.Context(), w.client, id, "cax21"), finding.HetznerRefused)
		check("cx33", hetznerdata.StatusRunning)
		w.withoutWrites(func() { w.ok(provision.ChangeType(w.Context(), w.client, id, "cx33")) })
		w.ok(provision.PowerOff(w.Context(), w.client, id))
		check("cx33", hetznerdata.StatusOff)
	})
}

func TestAFloatingIPIsTakenBackFromAnotherServer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.cluster.Workers[0].FloatingIP = true
		w.ensure()
		node, other := w.node("web", 1), w.node("cp", 1)
		w.ensureServer(node)
		ip := &hcloud.FloatingIP{ID: w.server(node.GetServer().GetId()).FloatingIPIDs[0]}
		w.finish(w.outside.FloatingIP.Assign(w.Context(), ip, &hcloud.Server{ID: other.GetServer().GetId()}))
		w.api.Fail(hetzner.Failure{Method: http.MethodPost, PathPrefix: "/floating_ips", Code: "floating_ip_assigned"})
		w.ensureServer(node)
		if got := w.server(node.GetServer().GetId()).FloatingIPIDs; len(got) != 1 || got[0] != ip.ID {
			w.Errorf("it has %v, want %d", got, ip.ID)
		}
	})
}

func TestAnotherNetworksAddressIsNeverTheNodes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ensure()
		node := w.node("web", 1)
		server, ranged := &hcloud.Server{ID: node.GetServer().GetId()}, hetznerapi.IPNet(netip.MustParsePrefix("192.168.0.0/24"))
		other, _, err := w.outside.Network.Create(w.Context(), hcloud.NetworkCreateOpts{
			Name: "databases", IPRange: ranged, Subnets: []hcloud.NetworkSubnet{{Type: hcloud.NetworkSubnetTypeCloud, NetworkZone: "eu-central", IPRange: ranged}},
		})
		w.ok(err)
		w.finish(w.outside.Server.AttachToNetwork(w.Context(), server, hcloud.ServerAttachToNetworkOpts{Network: other}))
		w.finish(w.outside.Server.DetachFromNetwork(w.Context(), server, hcloud.ServerDetachFromNetworkOpts{Network: &hcloud.Network{ID: w.infrastructure.GetNetworkId()}}))
		// It is attached again, and that puts the cluster's network second.
		for _, want := range []string{"", node.GetServer().GetPrivateIp()} {
			listed, err := provision.ListServers(w.Context(), w.client, w.cluster, clusterID)
			w.ok(err)
			if got := listed[0].GetPrivateIp(); got != want {
				w.Fatalf("its address is %q, want %q", got, want)
			}
			_, err = provision.EnsureServer(w.Context(), w.client, w.cluster, clusterID, w.infrastructure, node, listed[0], provision.Tenancy{}, w.approved())
			w.ok(err)
		}
	})
}
