package draft

import (
	"path/filepath"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Addon changes one add-on's settings.
func (d *Draft) Addon(name spec.AddonName, change func(*spec.Addon)) {
	addon := d.Addons[name]
	change(&addon)
	if addon.Enabled != spec.Unset || len(addon.Version)+len(addon.Values)+len(addon.SecretValues) > 0 {
		Put(&d.Addons, name, addon)
	} else {
		delete(d.Addons, name)
	}
}

// Enable switches an add-on on or off, unless it is so by default, and reports whether it is on.
func (d *Draft) Enable(name spec.AddonName, on bool) bool {
	if d.AddonEnabled(name) != on {
		d.Addon(name, func(a *spec.Addon) { a.Enabled = spec.ToggleOf(on) })
	}
	return on
}

// Pin takes a chart's version, if it is an exact one.
func (d *Draft) Pin(name spec.AddonName, v setting.Value) {
	version := v.Word()
	if version == "" {
		return
	}
	if !rules.ExactVersion(version) {
		v.Note(finding.ImportMended, "%s is %s, which could change by itself; hkctl pins a version of %s", v.Path(), yamldoc.Quote(version), name)
		return
	}
	// Charts' own versions start with v only for these two.
	if version = strings.TrimPrefix(version, "v"); name == spec.AddonCertManager || name == spec.AddonCalico {
		version = "v" + version
	}
	d.Addon(name, func(a *spec.Addon) { a.Version = version })
}

// SetValue sets one Helm value of an add-on, by dotted path, from a setting that is given.
func (d *Draft) SetValue(name spec.AddonName, path string, v setting.Value) {
	if v.Set() {
		d.SetLiteral(name, path, v.JSON())
	}
}

// SetLiteral sets one Helm value of an add-on, by dotted path.
func (d *Draft) SetLiteral(name spec.AddonName, path string, value any) {
	keys := strings.Split(path, ".")
	for i := len(keys) - 1; i > 0; i-- {
		value = map[string]any{keys[i]: value}
	}
	d.Addon(name, func(a *spec.Addon) { a.Values = MergeValues(a.Values, map[string]any{keys[0]: value}) })
}

// AddValues merges Helm values, given as a mapping or as YAML text, over an add-on's.
func (d *Draft) AddValues(name spec.AddonName, v setting.Value) {
	d.Addon(name, func(a *spec.Addon) { a.Values = MergeValues(a.Values, Values(v)) })
}

// Values reads Helm values, given as a mapping or as YAML text.
func Values(v setting.Value) map[string]any {
	value := v.YAML().JSON()
	values, ok := value.(map[string]any)
	if !ok && value != nil {
		v.Note(finding.ImportInvalid, "%s does not hold a mapping of Helm values", v.Path())
	}
	return values
}

// MergeValues lays values over others as Helm does, and may change the others.
func MergeValues(base, over map[string]any) map[string]any {
	for key, value := range over {
		inner, nested := value.(map[string]any)
		if old, ok := base[key].(map[string]any); ok && nested {
			value = MergeValues(old, inner)
		}
		Put(&base, key, value)
	}
	return base
}

// EgressGateway switches on Cilium's egress gateway, with the two settings that it cannot start without.
func (d *Draft) EgressGateway() {
	d.Network.KubeProxy = spec.Off
	d.SetLiteral(spec.AddonCilium, "egressGateway.enabled", true)
	d.SetLiteral(spec.AddonCilium, "bpf.masquerade", true)
}

// ReadBeside turns a setting that names a YAML file, relative to the source, into that file's content.
func (d *Draft) ReadBeside(v setting.Value) setting.Value {
	name := v.Word()
	if name == "" {
		return v.Document("")
	}
	if !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(d.Source.File), name)
	}
	data, err := yamldoc.ReadFile(name, yamldoc.MaxSize)
	if err != nil {
		v.Note(finding.ImportUnresolved, "%s is needed: %v", v.Path(), err).Fix = "Put the file there, or remove the setting."
	}
	return v.Document(string(data))
}
