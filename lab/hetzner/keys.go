package hetzner

import (
	"slices"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
	"golang.org/x/crypto/ssh"
)

type sshKey struct {
	record
	publicKey, fingerprint string
}

func mountKeys(r routes) {
	k := kind[*sshKey, schema.SSHKey]{
		name:  "ssh_key",
		table: func(p *project) *table[*sshKey] { return &p.keys },
		render: func(_ *project, k *sshKey) schema.SSHKey {
			return schema.SSHKey{ID: k.id, Name: k.name, Fingerprint: k.fingerprint, PublicKey: k.publicKey, Labels: k.labels, Created: k.created}
		},
		keep: func(c *call, k *sshKey) bool { return c.wants("fingerprint", k.fingerprint) },
	}
	k.mount(r)
	r["POST /ssh_keys"] = withBody(func(c *call, req schema.SSHKeyCreateRequest) (reply, error) {
		if err := c.keys.checkNew(req.Name, req.Labels); err != nil {
			return refuse(err)
		}
		parsed, _, _, _, err := ssh.ParseAuthorizedKey([]byte(req.PublicKey))
		if err != nil {
			return refuse(invalid("public_key", "is not a valid SSH public key"))
		}
		key := &sshKey{publicKey: req.PublicKey, fingerprint: ssh.FingerprintLegacyMD5(parsed)}
		if slices.ContainsFunc(c.keys.rows, func(other *sshKey) bool { return other.fingerprint == key.fingerprint }) {
			return refuse(notUnique("ssh_key", "public_key"))
		}
		c.keys.insert(key, c.newID(), req.Name, req.Labels)
		return replyCreated(object{"ssh_key": k.render(c.project, key)})
	})
	r["DELETE /ssh_keys/{id}"] = k.on(func(c *call, key *sshKey) (reply, error) {
		c.keys.remove(key)
		return replyEmpty()
	})
}
