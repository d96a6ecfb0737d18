package provision

import (
	"context"
	"errors"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"slices"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// shutdownTimeout outlasts systemd's 90 seconds for a unit that will not stop.
	shutdownTimeout = 2 * time.Minute
	shutdownPoll    = 3 * time.Second
	// A machine that is booting does not hear the request, and would run pods until its power is cut.
	shutdownAgain = 10 * time.Second
	// migrationTimeout outlasts the copy of a large disk to another host.
	migrationTimeout = 45 * time.Minute
)

// DeleteServer deletes a node's recorded server, and keeps its volumes. It does not wait,
// and a server that is gone already is no error. It never lifts a protection.
func DeleteServer(ctx context.Context, client *hetznerapi.Client, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	id := n.GetServer().GetId()
	err := approval.Check(loss.Server(id), "delete the server of "+n.GetName())
	if err == nil && len(n.GetServer().GetVolumes()) > 0 && node.HasEnrolled(n) {
		// A deletion cuts the power, and what was not yet written to the volumes would be lost.
		err = hetznerapi.IgnoreMissing(Shutdown(ctx, client, id))
	}
	if err == nil {
		_, _, err = client.API.Server.DeleteWithResult(ctx, &hcloud.Server{ID: id})
		err = hetznerapi.Explain(hetznerapi.IgnoreMissing(err), "delete server %q", n.GetName())
	}
	return forNode(err, n.GetName())
}

// PowerOn starts a recorded server if it is off, or on its way there.
func PowerOn(ctx context.Context, client *hetznerapi.Client, serverID int64) error {
	server, err := settled(ctx, client, serverID)
	if err != nil || server.Status != hetznerdata.StatusOff {
		return err
	}
	return hetznerapi.Explain(client.Finish(ctx)(client.API.Server.Poweron(ctx, &hcloud.Server{ID: serverID})), "power on server %q", server.Name)
}

// PowerOff cuts a recorded server's power, and returns once it is off.
func PowerOff(ctx context.Context, client *hetznerapi.Client, serverID int64) error {
	server, err := existing(ctx, client, serverID)
	if err != nil || server.Status == hetznerdata.StatusOff {
		return err
	}
	return hetznerapi.Explain(client.Finish(ctx)(client.API.Server.Poweroff(ctx, &hcloud.Server{ID: serverID})), "power off server %q", server.Name)
}

// Reset cuts a recorded server's power and starts it again.
func Reset(ctx context.Context, client *hetznerapi.Client, serverID int64) error {
	return hetznerapi.Explain(client.Finish(ctx)(client.API.Server.Reset(ctx, &hcloud.Server{ID: serverID})), "reset server %d", serverID)
}

// Shutdown asks a recorded server to stop, and cuts its power if it has not within two minutes.
func Shutdown(ctx context.Context, client *hetznerapi.Client, serverID int64) error {
	server, err := existing(ctx, client, serverID)
	if err != nil || server.Status == hetznerdata.StatusOff {
		return err
	}
	// The action ends once the request is sent, so only the status tells.
	_, _, err = client.API.Server.Shutdown(ctx, &hcloud.Server{ID: serverID})
	if err != nil && !hetznerapi.Uncertain(err) {
		return hetznerapi.Explain(err, "shut down server %q", server.Name)
	}
	// No error ends this wait, or the server would go off after its caller had given up.
	for asked, deadline := time.Now(), time.Now().Add(shutdownTimeout); time.Now().Before(deadline); {
		if err := sleep.OrFail(ctx, shutdownPoll); err != nil {
			return err
		}
		server, readErr := client.Server(ctx, serverID)
		switch {
		case readErr != nil:
		case server == nil || server.Status == hetznerdata.StatusOff:
			return nil
		case err != nil || time.Since(asked) > shutdownAgain:
			_, _, err = client.API.Server.Shutdown(ctx, &hcloud.Server{ID: serverID})
			asked = time.Now()
		}
	}
	return PowerOff(ctx, client, serverID)
}

// ChangeType stops a recorded server, gives it the first of the types that is in stock, and starts it again,
// even if the change failed. The disk keeps its size, so that the change can be undone.
func ChangeType(ctx context.Context, client *hetznerapi.Client, serverID int64, types ...string) error {
	server, err := settled(ctx, client, serverID)
	if err != nil {
		return err
	}
	if !slices.Contains(types, server.Type) {
		if err = Shutdown(ctx, client, serverID); err == nil {
			err = changeToAny(ctx, client, server, types)
		}
	}
	return errors.Join(err, PowerOn(ctx, client, serverID))
}

func changeToAny(ctx context.Context, client *hetznerapi.Client, server *hetznerapi.Server, types []string) error {
	var tried []spec.Placement
	for _, name := range types {
		options := hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: name}}
		err := client.Finish(ctx)(client.API.Server.ChangeType(ctx, &hcloud.Server{ID: server.GetId()}, options))
		if err == nil {
			return nil
		}
		// Hetzner goes on with a change whose answer was lost, or that takes longer than an action is waited for.
		if now, readErr := settled(ctx, client, server.GetId()); readErr == nil && now.Type == name {
			return nil
		}
		if !hetznerapi.IsSoldOut(err) {
			return hetznerapi.Explain(err, "change server %q to %s", server.Name, name)
		}
		tried = append(tried, spec.Placement{Type: name, Location: server.Location})
	}
	f := finding.SoldOut.Newf("%s stays a %s, since Hetzner has no %s in %s", server.Name, server.Type, strings.Join(types, " and no "), server.Location)
	f.Fix = "Choose a type that is in stock and run `hkctl apply`, or apply this file again later."
	if catalogue, err := client.Catalogue(ctx); err == nil && len(tried) > 0 {
		f.Evidence = catalogue.Without(tried).Alternatives(tried[0].Type, server.Location, time.Now())
	}
	return finding.List{f}.Err()
}

// settled reads a server once it is neither stopping nor moving to another host.
func settled(ctx context.Context, client *hetznerapi.Client, id int64) (*hetznerapi.Server, error) {
	for began := time.Now(); ; {
		server, err := existing(ctx, client, id)
		switch {
		case err != nil || server.Status != hetznerdata.StatusStopping && server.Status != hetznerdata.StatusMigrating:
			return server, err
		case time.Since(began) > migrationTimeout:
			return nil, finding.ActionFailed.Errorf("server %q is still %s after %s", server.Name, server.Status, migrationTimeout)
		}
		if err := sleep.OrFail(ctx, max(shutdownPoll, time.Since(began)/20)); err != nil {
			return nil, err
		}
	}
}

func existing(ctx context.Context, client *hetznerapi.Client, id int64) (*hetznerapi.Server, error) {
	server, err := client.Server(ctx, id)
	if server == nil {
		return nil, hetznerapi.Explain(orMissing(err), "read server %d", id)
	}
	return server, nil
}
