package spec

// PassphrasePath is where the cluster file has the passphrase of encrypted volumes.
const PassphrasePath = "storage.encryption_passphrase"

// Storage holds the settings of the volumes that pods claim.
type Storage struct {
	// Adds the storage class hcloud-volumes-encrypted, whose volumes LUKS encrypts with this passphrase. It cannot change while any of them exists.
	EncryptionPassphrase Secret `json:"encryption_passphrase,omitzero"`
	// Whether that class is the default, in place of hcloud-volumes.
	EncryptByDefault bool `json:"encrypt_by_default,omitzero"`
}

// Encrypted reports whether the cluster has the encrypted storage class.
func (s Storage) Encrypted() bool { return !s.EncryptionPassphrase.IsZero() }
