package provision

import (
	"context"
	"crypto/ed25519"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/crypto/ssh"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// ensureKey registers a key that nobody holds. With no key at all, Hetzner
// would set a root password on every server and send it by e-mail.
func (p *pass) ensureKey(ctx context.Context) (int64, error) {
	keys, err := p.api.SSHKey.AllWithOpts(ctx, hcloud.SSHKeyListOpts{ListOpts: hetznerapi.Labelled(hetznerdata.Selector(p.id))})
	if err != nil {
		return 0, hetznerapi.Explain(err, "list SSH keys")
	}
	key, name := first(keys), uniqueName(p.id, p.cluster.Name, "unusable")
	err = p.run("ssh-key", name, step{key == nil, "create it", func() (err error) {
		key, err = creation[hcloud.SSHKey]{
			kind: "SSH key", name: name, byName: p.api.SSHKey.GetByName,
			labels: func(k *hcloud.SSHKey) map[string]string { return k.Labels },
			create: func() (*hcloud.SSHKey, error) {
				public, err := throwawayPublicKey()
				if err != nil {
					return nil, err
				}
				key, _, err := p.api.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: name, PublicKey: public, Labels: p.labels(nil)})
				return key, err
			},
		}.run(ctx, p.id)
		return err
	}})
	if key == nil {
		return 0, err
	}
	return key.ID, err
}

// throwawayPublicKey returns a public key whose private half is discarded.
func throwawayPublicKey() (string, error) {
	public, _, err := ed25519.GenerateKey(nil)
	if err != nil {
		return "", err
	}
	key, err := ssh.NewPublicKey(public)
	if err != nil {
		return "", err
	}
	return strings.TrimSpace(string(ssh.MarshalAuthorizedKey(key))), nil
}
