package finding

// Faults of encrypted volumes.
var (
	PassphraseInUse = define(Kind{
		Code: "passphrase-in-use", Area: AreaKubernetes, Blocking: true,
		Cause: "Encrypted volumes exist, or may, and would no longer open with another passphrase or none. hkctl keeps the one that they have.",
		Fix:   "Put the earlier `storage.encryption_passphrase` back. To change it, first delete each volume in the evidence, in Kubernetes and at Hetzner.",
	})
	PassphraseUnconfirmed = define(Kind{
		Code: "passphrase-unconfirmed", Area: AreaKubernetes, Warning: true,
		Cause: "Hetzner has encrypted volumes of this cluster, and hkctl cannot tell whether they were made with this passphrase.",
		Fix:   "Make sure that `storage.encryption_passphrase` is the one that the cluster had last.",
	})
)
