package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWriteReadsBackTheSame(t *testing.T) {
	c := mustParse(t, everything(t))
	if diff := cmp.Diff(stored(t, c), stored(t, mustParse(t, string(Write(c))))); diff != "" {
		t.Errorf("%s\n%s", diff, Write(c))
	}
}

func TestWriteOmitsDefaultsAndSecrets(t *testing.T) {
	got := string(Write(mustParse(t, minimal+`network: {cidr: 10.1.0.0/16, cni: flannel, service_cidr: 10.96.0.0/16}
backup: {retention: 10, s3: {endpoint: s3.example.com, bucket: backups, access_key: {file: id}, secret_key: hunter2}}
`)))
	want := `version: 1
name: prod
os: microos
k3s: {version: stable}
control_planes:
  - {name: cp, type: cx23, location: fsn1, count: 1}
network: {cidr: 10.1.0.0/16, service_cidr: 10.96.0.0/16}
backup:
  s3:
    endpoint: s3.example.com
    bucket: backups
    access_key: {file: id}
    secret_key: {env: BACKUP_S3_SECRET_KEY}
`
	if diff := cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")); diff != "" {
		t.Error(diff)
	}
}

func TestLoadReportsATaintWithNoEffect(t *testing.T) {
	path := filepath.Join(t.TempDir(), "cluster.yaml")
	file := "version: 1\nname: prod\ncontrol_planes: [{name: cp, type: cx23, location: fsn1, count: 1, taints: [a=b]}]\n"
	if err := os.WriteFile(path, []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	if c, found := Load(path); c != nil || !found.HasError() {
		t.Errorf("got %v", found)
	}
}
