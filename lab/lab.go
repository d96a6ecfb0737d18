// Package lab is a local stand-in for Hetzner: its API, k3s's releases, a chart
// repository, and machines behind the servers. hk-lab is its command line.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/hkctl/hkctl/controller"
	"github.com/hkctl/hkctl/lab/charts"
	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/releases"
	"github.com/hkctl/hkctl/lab/robot"
	"github.com/hkctl/hkctl/lab/systemd"
	"github.com/hkctl/hkctl/lab/watch"
)

// Kind is a kind of machine.
type Kind string

// The kinds of machine.
const (
	// Sim machines live in the lab's own process, and need no root and no downloads.
	Sim Kind = "sim"
	// Systemd machines boot real systemd in Linux namespaces, and need root.
	Systemd Kind = "systemd"
)

const chartsPath = "/charts"

// Options configures a lab. The zero value is sim machines with no delays.
type Options struct {
	Machines Kind
	Delays   Delays
	// RateLimit is the project's API requests an hour: 3,600 if zero, none if negative.
	RateLimit int
	// NoSnapshots starts the project with stock images only.
	NoSnapshots bool
	// InMemory opens no socket, so that sim machines can run under
	// testing/synctest. Only Lab.Dial and Lab.Transport reach such a lab.
	InMemory bool
	// Proxy leaves a proxy on 127.0.0.1 as the only way to sim machines, even where they could have sockets of their own.
	Proxy bool
	// Controller, if set, is run on sim machines in place of controller.Run.
	Controller func(context.Context, controller.Options) error
	// Libexec is the libexec/hkctl folder that systemd machines take their programs from.
	Libexec string
	// SnapshotVersion labels the snapshots, if Libexec holds another version than this build.
	SnapshotVersion string
	// K3s lists real k3s binaries for systemd machines. Their releases are served in place of the stand-in's.
	K3s []string
	// SimReleases lists further releases of k3s to serve, which only sim machines can run.
	SimReleases []string
	// Images lists archives of container images that every systemd machine gets.
	Images []string
	// Expose lists ports of this host's loopback that machines reach as services.lab.test:PORT. It needs real time.
	Expose []uint16
	// Path lists folders to put first on the PATH of commands.
	Path []string
	// Progress is told of slow set-up. It may be nil.
	Progress io.Writer
}

// Delays slow the lab down, to be more like Hetzner.
type Delays struct {
	// Request is added to every API reply, and Action to every action but a server's creation.
	Request, Action time.Duration
	// Create is the time from a create call to the server's power-on.
	Create time.Duration
	// Boot and K3sStart are the times that a sim machine, and k3s on it, take to start.
	Boot, K3sStart time.Duration
	// NodeGrace is how long the Kubernetes of sim machines keeps a silent node Ready; 10 seconds if zero.
	NodeGrace time.Duration
	// Seed, unless zero, has Hetzner and the Kubernetes of sim machines take a varying time to connect and to answer.
	Seed uint64
}

// Lab is a running lab.
type Lab struct {
	// API is the Hetzner project, for inspection and faults.
	API *hetzner.API
	// Robot lists the machines that CreateMachine has made, as dedicated servers.
	Robot *robot.API
	// Releases serves k3s.
	Releases *releases.Server
	// Watch sees every loss.
	Watch *watch.Watch

	options Options
	dir     string
	backend machine.Backend
	waiting *waitingFaults
	// externals are the machines that CreateMachine has made.
	externals externals
	// k3sBinaries has the files of Options.K3s by version.
	k3sBinaries map[string]string
	// address is the base URL of the API, the releases and the charts.
	address  string
	cleanUps []func() error
	serving  sync.WaitGroup
}

// Start sets up and starts a lab. The context covers only the set-up; Close ends the lab.
func Start(ctx context.Context, options Options) (*Lab, error) {
	if options.Machines == "" {
		options.Machines = Sim
	}
	l := &Lab{options: options, Watch: &watch.Watch{}}
	for _, step := range []func(context.Context) error{
		l.checkOptions, l.checkK3s, l.checkImages, l.makeFolders, l.startMachines, l.exposePorts, l.startServices, l.startControl,
	} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return l, nil
}

// Close removes the machines and all else that the lab made.
func (l *Lab) Close() error {
	var errs []error
	for _, cleanUp := range slices.Backward(l.cleanUps) {
		errs = append(errs, cleanUp())
	}
	l.cleanUps = nil
	l.serving.Wait()
	return errors.Join(errs...)
}

func (l *Lab) onClose(cleanUp func() error) { l.cleanUps = append(l.cleanUps, cleanUp) }

func (l *Lab) checkOptions(context.Context) error {
	switch o := l.options; {
	case o.Machines != Sim && o.Machines != Systemd:
		return fmt.Errorf("unknown kind of machine %q; use sim or systemd", o.Machines)
	case o.Machines == Sim && len(o.K3s)+len(o.Images) > 0:
		return errors.New("sim machines cannot run a real k3s or container images; use systemd machines")
	case o.Machines == Systemd && (o.InMemory || o.Delays.Boot > 0 || o.Delays.K3sStart > 0):
		return errors.New("systemd machines take their own time, and need sockets; use sim machines")
	case o.Machines == Systemd && o.Proxy:
		return errors.New("only sim machines have a proxy")
	}
	return nil
}

func (l *Lab) makeFolders(context.Context) (err error) {
	if l.dir, err = os.MkdirTemp("", "hk-lab-"); err != nil {
		return fmt.Errorf("make the lab's folder: %w", err)
	}
	l.onClose(func() error { return os.RemoveAll(l.dir) })
	return os.Mkdir(l.Home(), 0o700)
}

// Home is the folder that commands get as HKCTL_HOME.
func (l *Lab) Home() string { return filepath.Join(l.dir, "home") }

func (l *Lab) startMachines(ctx context.Context) (err error) {
	if l.options.Machines == Sim {
		l.backend, err = l.startSim()
	} else if err = systemd.Available(); err == nil {
		l.backend, err = systemd.New(ctx, systemd.Options{
			Libexec: l.options.Libexec, Archives: l.options.Images, RealK3s: l.RealK3s(), Progress: l.options.Progress, Watch: l.Watch,
		})
	}
	if err != nil {
		return fmt.Errorf("start %s machines: %w", l.options.Machines, err)
	}
	l.onClose(l.backend.Close)
	return nil
}

func (l *Lab) startServices(context.Context) error {
	l.waiting = newWaitingFaults(l.backend)
	l.Robot = robot.New(dedicated{l})
	l.API = hetzner.New(hetzner.Options{
		Machines: l.waiting, PublicRange: l.backend.PublicRange(), RateLimit: l.options.RateLimit, NoSnapshots: l.options.NoSnapshots,
		SnapshotVersion: l.options.SnapshotVersion, Observer: l.Watch, Dedicated: l.Robot.Owns,
		Delays: hetzner.Delays{Request: l.options.Delays.Request, Create: l.options.Delays.Create, Action: l.options.Delays.Action, Seed: l.options.Delays.Seed},
	})
	l.onClose(func() error { l.API.Close(); return nil })
	repository, err := charts.Handler()
	if err != nil {
		return err
	}
	listener, err := l.backend.Listen()
	if err != nil {
		return fmt.Errorf("listen for the lab's services: %w", err)
	}
	l.address = "http://" + listener.Addr().String()

	mux := http.NewServeMux()
	mux.Handle("/", l.API)
	mux.Handle(robot.Path+"/", l.Robot)
	mux.Handle(chartsPath+"/", http.StripPrefix(chartsPath, repository))
	l.Releases = releases.Handler(l.k3sVersions(), l.k3s)
	mux.Handle("/k3s/", l.Releases)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	l.serving.Go(func() { _ = server.Serve(listener) }) // It only fails by being closed.
	l.onClose(server.Close)
	return nil
}
