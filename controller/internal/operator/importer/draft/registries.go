package draft

import (
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Registries takes the text of k3s's registries.yaml.
func (d *Draft) Registries(v setting.Value) {
	file := v.YAML()
	for host, mirror := range file.Get("mirrors").Fields() {
		d.Registry(host, func(r *spec.Registry) {
			r.Mirrors = Endpoints(mirror.Get("endpoint"))
			Merge(&r.Rewrite, mirror.Get("rewrite"))
		})
	}
	for host, config := range file.Get("configs").Fields() {
		d.Registry(host, func(r *spec.Registry) {
			r.CAFile, r.InsecureSkipVerify = config.Get("tls.ca_file").Word(), config.Get("tls.insecure_skip_verify").Bool(false)
			d.RegistryAuth(r, host, config.Get("auth"))
		})
	}
}

// Endpoints reads a registry's mirrors, which containerd takes without a scheme too.
func Endpoints(v setting.Value) []string {
	addresses := v.Words()
	for i, address := range addresses {
		if !strings.Contains(address, "://") {
			addresses[i] = "https://" + address
		}
	}
	return addresses
}

// Registry changes one registry's entry.
func (d *Draft) Registry(host string, change func(*spec.Registry)) {
	host = strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(host, "https://"), "http://"), "/")
	r := d.Node.Registries[host]
	change(&r)
	Put(&d.Node.Registries, host, r)
}

// RegistryAuth takes a registry's username and password.
func (d *Draft) RegistryAuth(r *spec.Registry, host string, auth setting.Value) {
	if r.Username = auth.Get("username").Text(); r.Username != "" {
		r.Password = d.Secret(auth.Get("password"), "REGISTRY_"+host+"_PASSWORD")
	}
}
