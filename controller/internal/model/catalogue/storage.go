package catalogue

import (
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

// Every encrypted PersistentVolume names this Secret of kube-system for good, so these never change.
const (
	EncryptedClass   = "hcloud-volumes-encrypted"
	PassphraseSecret = "hkctl-volume-encryption"
	// PassphraseKey is the one that the driver reads. Without it, the driver mounts a new volume unencrypted.
	PassphraseKey = "encryption-passphrase"
)

const classesValue = "storageClasses"

// addEncryptedClass adds to the user's own list, which would otherwise replace it. The passphrase stays out of Helm's values.
func addEncryptedClass(t target, r *Release) {
	if !t.Storage.Encrypted() {
		return
	}
	classes := []values{{"name": "hcloud-volumes", "defaultStorageClass": true, "reclaimPolicy": "Delete"}} // The chart's own.
	if own, given := r.Values[classesValue]; given {
		if classes = nil; convert(own, &classes) != nil {
			return // The chart refuses it.
		}
	}
	if t.Storage.EncryptByDefault {
		for i, class := range classes {
			classes[i] = merge(class, values{"defaultStorageClass": false})
		}
	}
	r.Values = setAt(r.Values, classesValue, append(classes, values{
		"name": EncryptedClass, "defaultStorageClass": t.Storage.EncryptByDefault, "reclaimPolicy": "Delete",
		"extraParameters": values{
			"csi.storage.k8s.io/node-publish-secret-name":      PassphraseSecret,
			"csi.storage.k8s.io/node-publish-secret-namespace": kube.SystemNamespace,
			// By this, a plan finds a retained volume whose PersistentVolume is gone.
			"labels": hetznerdata.LabelEncrypted + "=true",
		},
	}))
}

func (f *final) checkEncryptedClass() {
	if !f.Storage.Encrypted() {
		return
	}
	if f.older(2, 15) {
		f.reportAt(finding.AddonNeeds, "addons.hcloud-csi.version", spec.PassphrasePath+" needs hcloud-csi 2.15 or newer", "Remove `version`.")
	}
	own, _ := f.Addons[f.name].Values[classesValue].([]any)
	if slices.ContainsFunc(own, func(item any) bool { class, _ := item.(values); return class["name"] == EncryptedClass }) {
		f.report(finding.FileConflict, classesValue, "has the class "+EncryptedClass+", which "+spec.PassphrasePath+" makes",
			"Give yours another name. Its volumes keep working as long as their Secret stays.")
	}
}
