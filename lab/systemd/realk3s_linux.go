package systemd

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hkctl/hkctl/lab/assets"
)

// archivesDir holds a machine's container images, each as a plain tar.
const archivesDir = "/opt/lab/images"

// addArchives puts the user's image archives beside the lab's own.
func addArchives(root string, archives []string) error {
	for i, archive := range archives {
		if err := assets.ExpandArchive(archive, filepath.Join(root, archivesDir, fmt.Sprintf("added-%03d.tar", i))); err != nil {
			return err
		}
	}
	return nil
}

// prepareForRealK3s has each boot put the images, and the lab's own settings, where k3s looks for them.
// Most cannot be part of the image, since /var/lib/rancher is a mount of the machine's own disk.
func prepareForRealK3s(root string) error {
	const agentDir = "/var/lib/rancher/k3s/agent"
	archives, err := os.ReadDir(filepath.Join(root, archivesDir))
	if err != nil {
		return err
	}
	// With this file present, k3s imports an archive once, and not at every start.
	rules := fmt.Appendf(nil, "f %s/images/.cache.json\n", agentDir)
	for _, archive := range archives {
		rules = fmt.Appendf(rules, "L %s/images/%[2]s - - - - %[3]s/%[2]s\n", agentDir, archive.Name(), archivesDir)
	}
	for _, file := range []string{"config-v3.toml.tmpl", "config-v3.toml.d/lab.toml"} {
		rules = fmt.Appendf(rules, "C %s/etc/containerd/%s - - - - /usr/lib/hk-lab/containerd/%s\n", agentDir, file, filepath.Base(file))
	}
	rules = append(rules, "C /etc/rancher/k3s/config.yaml.d/lab.yaml - - - - /usr/lib/hk-lab/k3s.yaml\n"...)
	dir := filepath.Join(root, "etc/tmpfiles.d")
	return errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "lab-k3s.conf"), rules, 0o644))
}
