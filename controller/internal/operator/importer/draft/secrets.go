package draft

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/sensitive"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// shortestSecret keeps a stand-in such as "x" or "token" from matching ordinary text.
const shortestSecret = 6

// Remember notes a setting's value as a secret, so that it is also kept out of any text that repeats it.
func (d *Draft) Remember(v setting.Value, name string) {
	if v.Is(yamldoc.Scalar) && v.Known() {
		d.Secrets[strings.TrimSpace(v.Text())] = name
	}
}

// Secret replaces a setting, whose value need not be known, with a reference to a variable.
func (d *Draft) Secret(v setting.Value, name string) spec.Secret {
	d.Remember(v, name)
	return d.reference(v.Skip(), v.Path(), name)
}

func (d *Draft) reference(at setting.Value, what, name string) spec.Secret {
	variable := config.SecretVariable(name)
	at.Note(finding.ImportSecret, "%s is a secret, and is now read from %s", what, variable).Fix = "Set " + variable + " before you plan or apply."
	return spec.Secret{Env: variable}
}

// inlineSecret finds what looks like a secret in a command, a flag, a file or an address.
var inlineSecret = regexp.MustCompile(`(?i)((?:token|password|passwd|[a-z][-_]secret|clientsecret|auth[-_]?key|api[-_]?key|access[-_]?key|secret[-_]?key)["']?[=:] *["']?` +
	`|--(?:token|password|auth-?key|api-?key) +["']?|bearer +)[^\s"'$/{][^\s"']{5,}` +
	`|(://[^\s/:@]+:)[^\s/@$]+(@)|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*-----END [A-Z ]*PRIVATE KEY-----`)

// Scrub replaces each secret in a text with ${NAME}.
func (d *Draft) Scrub(text string) string {
	longestFirst := slices.SortedFunc(maps.Keys(d.Secrets), func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, secret := range longestFirst {
		if len(secret) >= shortestSecret {
			mark := "${" + config.SecretVariable(d.Secrets[secret]) + "}"
			text = strings.NewReplacer(secret, mark, base64.StdEncoding.EncodeToString([]byte(secret)), mark).Replace(text)
		}
	}
	return text
}

func (d *Draft) withoutSecrets(text string) string {
	return inlineSecret.ReplaceAllString(d.Scrub(text), "${1}${2}$${SECRET}${3}")
}

// hide takes secrets out of a text that cannot be a reference.
func (d *Draft) hide(path string, text *string) {
	if clean := d.withoutSecrets(*text); clean != *text {
		*text = clean
		d.noteUnfilledSecret(path)
	}
}

func (d *Draft) noteUnfilledSecret(path string) {
	d.In.Note(finding.ImportChoose, "%s held a secret, which was replaced by a ${NAME} that nothing fills in", path).
		Fix = "Keep the secret in a Kubernetes Secret or under `node.files`, and refer to that."
}

func (d *Draft) hideAll(path string, texts []string) {
	for i := range texts {
		d.hide(path, &texts[i])
	}
}

func (d *Draft) hideSecrets() {
	for _, name := range slices.Sorted(maps.Keys(d.Addons)) {
		addon := d.Addons[name]
		d.hideValues("addons."+string(name), "", addon.Values, &addon.SecretValues)
		d.Addons[name] = addon
	}
	for i := range d.Charts {
		d.hide("charts."+d.Charts[i].Name+".username", &d.Charts[i].Username)
		d.hideValues("charts."+d.Charts[i].Name, "", d.Charts[i].Values, &d.Charts[i].SecretValues)
	}
	for i := range d.Manifests {
		d.hide("the manifest "+d.Manifests[i].Name, &d.Manifests[i].Content)
	}
	d.hideAll("k3s.kubelet_args", d.K3s.KubeletArgs)
	d.hideAll("autoscaler.extra_args", d.Autoscaler.ExtraArgs)
	for _, config := range []spec.K3sConfig{d.K3s.ServerConfig, d.K3s.AgentConfig} {
		for _, key := range slices.Sorted(maps.Keys(config)) {
			d.hideAll("the k3s key "+key, config[key].Items)
		}
	}
	for path, p := range d.PoolsByPath() {
		d.hideAll(path+".kubelet_args", p.KubeletArgs)
		for _, key := range slices.Sorted(maps.Keys(p.Annotations)) {
			text := p.Annotations[key]
			d.hide(path+".annotations", &text)
			p.Annotations[key] = text
		}
	}
	for path, node := range d.Nodes() {
		d.hideAll(path+".hooks.before_k3s", node.Hooks.BeforeK3s)
		d.hideAll(path+".hooks.after_k3s", node.Hooks.AfterK3s)
		for _, host := range slices.Sorted(maps.Keys(node.Registries)) {
			registry := node.Registries[host]
			d.hide(path+".registries."+host+".username", &registry.Username) // Some registries take a token there.
			node.Registries[host] = registry
		}
		for i, f := range node.Files {
			if d.withoutSecrets(f.Content) != f.Content {
				node.Files[i].Content, node.Files[i].Secret = "", d.reference(d.In, "the text of "+f.Path, "FILE"+f.Path)
			}
		}
	}
}

// hideValues moves secrets from Helm values into secret values, which are references.
func (d *Draft) hideValues(owner, prefix string, values map[string]any, secrets *spec.SecretValues) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		path := prefix + strings.ReplaceAll(key, ".", `\.`)
		switch value := values[key].(type) {
		case map[string]any:
			had := len(value)
			if d.hideValues(owner, path+".", value, secrets); had > 0 && len(value) == 0 {
				delete(values, key)
			}
		case []any:
			d.hideInList(owner+".values."+path, "", value)
		case string, float64:
			if text, isText := value.(string); isSensitive(key) && (!isText || text != "") || d.withoutSecrets(text) != text {
				delete(values, key)
				Put(secrets, path, d.reference(d.In, owner+".values."+path, cmp.Or(d.Secrets[text], owner+"."+path)))
			}
		}
	}
}

// hideInList covers what a dotted path cannot reach.
func (d *Draft) hideInList(path, key string, value any) any {
	switch v := value.(type) {
	case []any:
		for i := range v {
			v[i] = d.hideInList(path, key, v[i])
		}
	case map[string]any:
		for inner := range v {
			name, _ := v["name"].(string)
			if inner != "value" { // In a list of variables, the name says what the value is.
				name = inner
			}
			v[inner] = d.hideInList(path, name, v[inner])
		}
	case string:
		if d.hide(path, &v); v != "" && !strings.HasPrefix(v, "${") && isSensitive(key) {
			d.noteUnfilledSecret(path)
			return "${SECRET}"
		}
		return v
	}
	return value
}

var secretVariable = regexp.MustCompile(`^[A-Z0-9_]*_(SECRET|KEY|PASS)$`)

func isSensitive(key string) bool {
	return sensitive.CertainKey(key) || secretVariable.MatchString(key)
}
