package rules

import (
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func (c *checker) storage() {
	switch {
	case c.Storage.EncryptByDefault && !c.Storage.Encrypted():
		c.report(finding.FileKeyMissing, "storage.encrypt_by_default", "encrypt_by_default needs a passphrase").
			fix("Set `", spec.PassphrasePath, ": {env: NAME}`.").uses(spec.PassphrasePath)
	case c.Storage.Encrypted() && !c.AddonEnabled(spec.AddonCSI):
		c.report(finding.FileConflict, spec.PassphrasePath, "encrypted volumes need hcloud-csi, which is switched off").
			fix("Enable it, or remove the passphrase.").uses("addons.hcloud-csi.enabled")
	}
}
