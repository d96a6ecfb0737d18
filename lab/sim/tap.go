package sim

import (
	"context"
	"errors"
	"net/http"
	"syscall"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// Write is one change that a controller makes. One of Request, Record and Kubernetes is set.
type Write struct {
	// Server is where the controller runs.
	Server string
	// Request is an HTTP request other than a GET.
	Request *http.Request
	// Record is on its way to the controller's disk. It must not be changed.
	Record *hkctlv1.Record
	// Kubernetes names a change to a Secret or a Node, such as "delete node prod-cp-1".
	Kubernetes string
	// Kill ends the controller as SIGKILL would.
	Kill func()
}

// Tap stands between the controllers and their writes. It makes one happen by calling do.
type Tap func(write Write, do func() error) error

// SetTap passes every controller's writes through tap from now on.
func (b *Backend) SetTap(tap Tap) { b.tap.Store(&tap) }

// mortal is the controller's way to its disk, Hetzner and Kubernetes. Once it is
// killed, its goroutines still unwind, but can no longer tidy up after it.
type mortal struct {
	life  context.Context
	guest *guest
}

func (m mortal) dead() bool { return errors.Is(context.Cause(m.life), errKilled) }

func (m mortal) write(write Write, do func() error) error {
	tap := m.guest.backend.tap.Load()
	switch {
	case m.dead():
		return errKilled
	case tap == nil:
		return do()
	}
	write.Server, write.Kill = m.guest.name, func() { _ = m.guest.killUnit(layout.ControllerUnit) } // It runs.
	if err := (*tap)(write, do); !m.dead() {
		return err
	}
	return errKilled
}

// tappedRecords is a controller's real storage, behind the tap and the machine's disk.
type tappedRecords struct {
	controller.RecordStorage
	process mortal
}

func (r tappedRecords) Save(record *hkctlv1.Record) error {
	if r.process.guest.host.DiskFull() {
		return syscall.ENOSPC
	}
	return r.process.write(Write{Record: record}, func() error { return r.RecordStorage.Save(record) })
}

// tappedTransport passes a controller's writes through the tap.
type tappedTransport struct {
	mortal
	next http.RoundTripper
}

func (m tappedTransport) RoundTrip(r *http.Request) (response *http.Response, err error) {
	if r.Method == http.MethodGet && !m.dead() {
		return m.next.RoundTrip(r)
	}
	err = m.write(Write{Request: r}, func() (err error) {
		response, err = m.guest.sendJudged(m.next, r) //nolint:bodyclose // By the caller, or below.
		return err
	})
	if err != nil && response != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, err
}

func (m mortal) Connect(_ context.Context, kubeconfig []byte) (kube.Cluster, error) {
	client := m.guest.k3s.Client(kubeconfig)
	reach := client.Reach
	client.Reach = func(ctx context.Context) (*kubemodel.Cluster, error) {
		if m.dead() {
			return nil, errKilled
		}
		return reach(ctx)
	}
	return &tappedCluster{client, m}, nil
}

type tappedCluster struct {
	*kubemodel.Client
	mortal mortal
}

func (c *tappedCluster) PutSecret(ctx context.Context, secret kube.Secret) (stored kube.Secret, err error) {
	err = c.mortal.write(Write{Kubernetes: "put secret " + secret.Name}, func() (err error) {
		stored, err = c.Client.PutSecret(ctx, secret)
		return err
	})
	return stored, err
}

func (c *tappedCluster) UpdateNode(ctx context.Context, name string, change kube.NodeChange) error {
	return c.mortal.write(Write{Kubernetes: "update node " + name}, func() error { return c.Client.UpdateNode(ctx, name, change) })
}

func (c *tappedCluster) DeleteNode(ctx context.Context, name string) error {
	return c.mortal.write(Write{Kubernetes: "delete node " + name}, func() error { return c.Client.DeleteNode(ctx, name) })
}

func (c *tappedCluster) Drain(ctx context.Context, name string, options kube.DrainOptions) error {
	return c.mortal.write(Write{Kubernetes: "drain node " + name}, func() error { return c.Client.Drain(ctx, name, options) })
}
