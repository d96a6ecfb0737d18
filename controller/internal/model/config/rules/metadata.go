package rules

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const (
	maxAnnotationBytes = 256 << 10
	keyFix             = "Use NAME or example.com/NAME, where NAME is at most 63 letters, digits, dashes, underscores and dots, with a letter or digit at each end."
)

// ValidLabel reports whether Kubernetes and Hetzner, which share their rules, accept a label.
func ValidLabel(key, value string) bool { return validKey(key) && validValue(value) }

func validKey(key string) bool { return len(validation.IsQualifiedName(key)) == 0 }

func validValue(value string) bool { return len(validation.IsValidLabelValue(value)) == 0 }

func (c *checker) metadata(path string, p *spec.Pool) {
	for _, key := range sortedKeys(p.Labels) {
		if problem := c.label(path+".labels", key, p.Labels[key]); problem != nil {
			problem.key(key)
		} else if key == "kubernetes.io/hostname" {
			c.report(finding.FileLabel, path+".labels", "label %q must differ on every node, and the kubelet sets it", key).key(key).fix("Remove it.")
		} else if owner := labelOwner(key); owner != "" {
			c.report(finding.FileRisk, path+".labels", "%s sets the label %s, and relies on its own value", owner, key).key(key).fix("Use a label of your own.")
		}
	}
	for _, key := range sortedKeys(p.ServerLabels) {
		at := path + ".server_labels"
		if problem := c.label(at, key, p.ServerLabels[key]); problem != nil {
			problem.key(key).fix(finding.FileLabel.Fix)
		} else if prefix, _, has := strings.Cut(key, "/"); has && slices.Contains([]string{"hkctl", "hcloud", "hetzner.cloud"}, prefix) {
			c.report(finding.FileLabel, at, "server label %s has a reserved prefix", quote(key)).key(key).fix("Use a prefix of your own, or none.")
		}
	}
	size := 0
	for _, key := range sortedKeys(p.Annotations) {
		if size += len(key) + len(p.Annotations[key]); !validKey(strings.ToLower(key)) {
			c.report(finding.FileAnnotation, path+".annotations", "annotation key %s is not valid", quote(key)).key(key).fix(keyFix)
		}
	}
	if size > maxAnnotationBytes {
		c.report(finding.FileAnnotation, path+".annotations", "the annotations take %d KiB, over Kubernetes' limit of 256", size>>10)
	}
	seen := map[spec.Taint]bool{}
	for i, taint := range p.Taints {
		at, slot := index(path+".taints", i), spec.Taint{Key: taint.Key, Effect: taint.Effect}
		if c.taint(at, taint) && seen[slot] {
			c.report(finding.FileTaint, at, "taint %s has the key and effect of an earlier one", quote(taint.String())).fix("Keep one of the two.")
		}
		seen[slot] = true
	}
}

func labelOwner(key string) string {
	switch key {
	case hetznerdata.LabelPool, hetznerdata.LabelNodeGroup, catalogue.ExternalLabel:
		return "hkctl"
	case "kubernetes.io/arch", "kubernetes.io/os":
		return "the kubelet"
	case "topology.kubernetes.io/region", "topology.kubernetes.io/zone", "node.kubernetes.io/instance-type":
		return "Hetzner's cloud controller manager"
	case "csi.hetzner.cloud/location":
		return "Hetzner's CSI driver"
	default:
		return ""
	}
}

func (c *checker) label(path, key, value string) *Problem {
	if !validKey(key) {
		p := c.report(finding.FileLabel, path, "label key %s is not valid", quote(key)).fix(keyFix)
		if strings.Contains(key, "=") {
			p.fix("Write it as `key: value`. Values with quotes or JSON belong under `annotations`.")
		}
		return p
	}
	if validValue(value) {
		return nil
	}
	p := c.report(finding.FileLabel, path, "label %s has the value %s, which is not valid in a label", key, quote(value))
	if bare := strings.Trim(value, `'"‘’“” `); validValue(bare) {
		return p.fix("Remove the quotes or spaces that are part of the value: `", key, ": ", bare, "`.")
	}
	if strings.ContainsAny(value, "{[") {
		return p.fix("A label cannot hold JSON. Move it to the pool's `annotations`.")
	}
	return p.fix(finding.FileLabel.Fix, " Other text belongs under `annotations`.")
}

func (c *checker) taint(path string, t spec.Taint) bool {
	switch {
	case !validKey(t.Key):
		c.report(finding.FileTaint, path, "taint %s has a key that is not valid", quote(t.String())).fix(keyFix)
	case !validValue(t.Value):
		c.report(finding.FileTaint, path, "taint %s has a value that is not valid", quote(t.String())).fix(finding.FileLabel.Fix)
	default:
		return true
	}
	return false
}
