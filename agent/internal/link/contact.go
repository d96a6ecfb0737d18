package link

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/state"
	"github.com/hkctl/hkctl/proto/layout"
)

// contact prefers what the agent has learnt to the join file, which cloud-init
// may not have written yet, and which an enrolled agent can do without.
func (l *Link) contact() (state.Contact, error) {
	var err error
	if l.join.CA == "" {
		err = l.readJoin()
	}
	contact := l.Store.Essentials().Contact
	if contact.CA == "" {
		contact.CA = l.join.CA
	}
	if len(contact.Controllers) == 0 {
		contact.Controllers = l.join.Controllers
	}
	if contact.CA != "" && len(contact.Controllers) > 0 {
		return contact, nil
	}
	if err == nil {
		l.join = layout.Join{}
		err = fmt.Errorf("%s names no controller or no CA", layout.JoinPath)
	}
	return contact, err
}

func (l *Link) readJoin() error {
	data, err := disk.Of(l.Host).Read(layout.JoinPath)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("waiting for cloud-init to write %s", layout.JoinPath)
	}
	if err != nil {
		return err
	}
	join, err := layout.Parse[layout.Join](data)
	if err != nil {
		return fmt.Errorf("read %s: %w", layout.JoinPath, err)
	}
	l.join = join
	l.OnJoin(join)
	return nil
}
