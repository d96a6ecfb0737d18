//go:build linux

package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hkctl/hkctl/lab/k3s/etcd"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/signature"
)

// k3s writes both passwords to a file at every start, but to the datastore only
// at its founding and at a rotation. So a server whose agent-token was changed
// starts once, and then refuses its own file as newer than the datastore's.
const (
	passwdFile = "cred/passwd"
	passwdKey  = "/passwd"
	passwdSkew = 3 * time.Second
)

type storedPasswd struct {
	Content  string
	Modified time.Time
}

func (s *server) reconcilePasswd(ctx context.Context) error {
	entries, err := s.etcd.List(ctx, passwdKey)
	if err != nil {
		return err
	}
	if len(entries) == 0 {
		return s.savePasswd(ctx, s.password)
	}
	var stored storedPasswd
	if err := json.Unmarshal(entries[0].Value, &stored); err != nil {
		return err
	}
	path := s.path(passwdFile)
	if info, err := os.Stat(path); err == nil && !s.config.Bool("cluster-reset") && info.ModTime().Sub(stored.Modified) >= passwdSkew {
		if content, _ := os.ReadFile(path); string(content) != stored.Content {
			return errors.New(signature.NewerThanDatastore(path))
		}
	}
	return pki.WriteFile(path, []byte(s.passwd(s.password)))
}

func (s *server) passwd(password string) string {
	agent := password
	if s.config.String("agent-token") != "" {
		agent = s.agentPassword()
	}
	return fmt.Sprintf("%s,node,node,k3s:agent\n%s,server,server,k3s:server\n", agent, password)
}

func (s *server) savePasswd(ctx context.Context, password string) error {
	if err := pki.WriteFile(s.path(passwdFile), []byte(s.passwd(password))); err != nil {
		return err
	}
	value, err := json.Marshal(storedPasswd{s.passwd(password), time.Now()})
	if err != nil {
		return err
	}
	return s.etcd.Put(ctx, etcd.KeyValue{Key: []byte(passwdKey), Value: value})
}
