package provision

import (
	"context"
	"errors"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/loss"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// shutdownTimeout outlasts systemd's 90 seconds for a unit that will not stop.
	shutdownTimeout = 2 * time.Minute
	shutdownPoll    = 3 * time.Second
)

// DeleteServer deletes a node's recorded server, and keeps its volumes. It does not wait,
// and a server that is gone already is no error. It never lifts a protection.
func DeleteServer(ctx context.Context, client *hetznerapi.Client, n *hkctlv1.NodeRecord, approval loss.Approval) error {
	id := n.GetServer().GetId()
	err := approval.Check(loss.Server(id), "delete the server of "+n.GetName())
	if err == nil {
		_, _, err = client.API.Server.DeleteWithResult(ctx, &hcloud.Server{ID: id})
		err = hetznerapi.Explain(hetznerapi.IgnoreMissing(err), "delete server %q", n.GetName())
	}
	return forNode(err, n.GetName())
}

// PowerOn starts a recorded server if it is off.
func PowerOn(ctx context.Context, client *hetznerapi.Client, serverID int64) error {
	server, err := existing(ctx, client, serverID)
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
	if _, _, err := client.API.Server.Shutdown(ctx, &hcloud.Server{ID: serverID}); err != nil {
		return hetznerapi.Explain(err, "shut down server %q", server.Name)
	}
	for deadline := time.Now().Add(shutdownTimeout); time.Now().Before(deadline); {
		if err := sleep.OrFail(ctx, shutdownPoll); err != nil {
			return err
		}
		if server, err = existing(ctx, client, serverID); err != nil || server.Status == hetznerdata.StatusOff {
			return err
		}
	}
	return PowerOff(ctx, client, serverID)
}

// ChangeType stops a recorded server, gives it another type, and starts it again,
// even if the change failed. The disk keeps its size, so that the change can be undone.
func ChangeType(ctx context.Context, client *hetznerapi.Client, serverID int64, serverType string) error {
	server, err := existing(ctx, client, serverID)
	if err != nil {
		return err
	}
	if server.Type != serverType {
		if err = Shutdown(ctx, client, serverID); err == nil {
			options := hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: serverType}}
			err = client.Finish(ctx)(client.API.Server.ChangeType(ctx, &hcloud.Server{ID: serverID}, options))
		}
	}
	return errors.Join(hetznerapi.Explain(err, "change server %q to %s", server.Name, serverType), PowerOn(ctx, client, serverID))
}

func existing(ctx context.Context, client *hetznerapi.Client, id int64) (*hetznerapi.Server, error) {
	server, err := client.Server(ctx, id)
	if server == nil {
		return nil, hetznerapi.Explain(orMissing(err), "read server %d", id)
	}
	return server, nil
}
