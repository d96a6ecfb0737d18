//go:build linux

package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// setAside keeps old data under another name, as k3s does.
func (s *server) setAside(dir string) error {
	if !s.has(dir) {
		return nil
	}
	return os.Rename(s.path(dir), fmt.Sprintf("%s-old-%d", s.path(dir), time.Now().UnixNano()))
}

// reset is --cluster-reset. It ends in a Shutdown when it succeeds.
func (s *server) reset(ctx context.Context) error {
	snapshot := s.config.String("cluster-reset-restore-path")
	if snapshot == "" && s.has(resetFlag) {
		return errors.New(signature.ResetTwice) //nolint:staticcheck // k3s words it so.
	}
	// k3s fails on its own ports if the unit still runs, before it touches the data.
	listener, err := net.Listen("tcp", ":"+s.config.String("https-listen-port"))
	if err != nil {
		return err
	}
	defer listener.Close()
	if snapshot != "" {
		if err := s.restore(ctx, snapshot); err != nil {
			return err
		}
	}
	if err := errors.Join(os.RemoveAll(s.path(nameFile)), os.RemoveAll(s.path(tombstone))); err != nil {
		return err
	}
	if err := errors.Join(s.loadMemberName(), pki.WriteFile(s.path(resetFlag), nil)); err != nil {
		return err
	}
	proc.Infof("Starting etcd for new cluster, cluster-reset=true")
	s.startEtcd(ctx, proc.Flags{"force-new-cluster": "true", "unsafe-no-fsync": "false"})
	if err := s.awaitVoter(ctx, true); err != nil {
		return err
	}
	stored, err := s.loadBootstrap(ctx)
	if err != nil {
		return err
	}
	if stored != nil {
		if err := errors.Join(s.adopt(stored), s.writeTokens(s.password)); err != nil {
			return err
		}
	}
	return proc.Shutdown{Cause: errors.New(signature.ResetDone)} //nolint:staticcheck // k3s words it so.
}

func (s *server) restore(ctx context.Context, snapshot string) error {
	if s.config.Bool("etcd-s3") {
		return ErrNoS3
	}
	if _, err := os.Stat(snapshot); err != nil {
		return fmt.Errorf("etcd: snapshot path does not exist: %s", snapshot)
	}
	if err := s.setAside(etcdDir); err != nil {
		return err
	}
	return proc.Command(ctx, proc.Etcdutl, "snapshot", "restore", snapshot, "--data-dir", s.path(etcdDir),
		"--name", s.node.Name, "--initial-cluster", s.node.Name+"="+s.peerURL(), "--initial-advertise-peer-urls", s.peerURL())
}
