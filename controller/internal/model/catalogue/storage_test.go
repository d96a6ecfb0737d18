package catalogue

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func TestEncryptedClassJoinsTheOthers(t *testing.T) {
	const passphrase = "correct horse battery staple"
	own := spec.Values{classesValue: []any{values{"name": "kept", "defaultStorageClass": true}}}
	for _, test := range []struct {
		values    spec.Values
		byDefault bool
		want      string
	}{
		{nil, false, "[{hcloud-volumes true} {hcloud-volumes-encrypted false}]"},
		{own, true, "[{kept false} {hcloud-volumes-encrypted true}]"},
		{own, false, "[{kept true} {hcloud-volumes-encrypted false}]"},
		{spec.Values{classesValue: nil}, false, "[{hcloud-volumes-encrypted false}]"},
	} {
		release := releaseOf(t, cluster(func(c *spec.Cluster) {
			c.Storage = spec.Storage{EncryptionPassphrase: spec.Literal(passphrase), EncryptByDefault: test.byDefault}
			c.Addons[spec.AddonCSI] = spec.Addon{Values: test.values}
		}), Facts{}, spec.AddonCSI)
		var classes []struct {
			Name                string
			DefaultStorageClass bool
		}
		if err := convert(release.Values[classesValue], &classes); err != nil || fmt.Sprint(classes) != test.want || strings.Contains(encoded(t, release.Values), passphrase) {
			t.Errorf("got %s (%v), want %s and no passphrase", encoded(t, release.Values), err, test.want)
		}
	}
}

func TestEncryptedVolumesNeedDMCryptOnEveryImage(t *testing.T) {
	for _, system := range []spec.OS{"microos", "debian-13"} {
		c := cluster(func(c *spec.Cluster) { c.OS, c.Storage.EncryptionPassphrase = system, spec.Secret{Env: "PASSPHRASE"} })
		if needs := HostNeeds(c, c.Workers[0]); !slices.Contains(needs.KernelModules, "dm_crypt") || !slices.Contains(needs.Packages, "cryptsetup") {
			t.Errorf("%s: got %+v", system, needs)
		}
	}
}
