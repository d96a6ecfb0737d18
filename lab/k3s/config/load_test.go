package config

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// source holds config.yaml and then its drop-ins, in order.
func source(documents ...string) Source {
	root := fstest.MapFS{}
	for i, document := range documents {
		name := relative(File)
		if i > 0 {
			name += ".d/" + string(rune('a'+i)) + ".yaml"
		}
		root[name] = &fstest.MapFile{Data: []byte(document)}
	}
	return Source{Root: root}
}

func load(t *testing.T, role Role, src Source) *Config {
	t.Helper()
	c, err := Load(role, src)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDropInsReplaceUnlessTheyAppend(t *testing.T) {
	c := load(t, Server, source("tls-san: [a]\nnode-label: [x=1]", "tls-san: [b]\nnode-label+: [y=2]"))
	if got := c.List("tls-san"); !slices.Equal(got, []string{"b"}) {
		t.Errorf("tls-san = %q", got)
	}
	if got := c.List("node-label"); !slices.Equal(got, []string{"x=1", "y=2"}) {
		t.Errorf("node-label = %q", got)
	}
}

func TestScalarsAreYAML11(t *testing.T) {
	c := load(t, Server, source("write-kubeconfig-mode: 0644\nnode-name: no"))
	if mode, name := c.String("write-kubeconfig-mode"), c.String("node-name"); mode != "420" || name != "false" {
		t.Errorf("mode %q, name %q", mode, name)
	}
}

func TestCommandLineBeatsFileBeatsEnvironment(t *testing.T) {
	src := source("token: file\nnode-name: file")
	src.Args = []string{"-t", "argument", "--cluster-init"}
	src.Getenv = func(name string) string {
		return map[string]string{"K3S_NODE_NAME": "variable", "K3S_URL": "https://variable"}[name]
	}
	c := load(t, Server, src)
	got := []string{c.String("token"), c.String("node-name"), c.String("server"), c.String("cluster-init")}
	if want := []string{"argument", "file", "https://variable", "true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestServerOnlyWarnsOfUnknownKey(t *testing.T) {
	c := load(t, Server, source("node-labels: [a=b]"))
	if len(c.Warnings) != 1 || !strings.Contains(c.Warnings[0], "found in config.yaml, skipping") {
		t.Errorf("warnings = %q", c.Warnings)
	}
}

func TestRefusals(t *testing.T) {
	for _, test := range []struct {
		role           Role
		document, want string
	}{
		{Agent, "tls-san: [a]", "flag provided but not defined: -tls-san"},
		{Agent, "token: t", "--server is required"},
		{Server, "selinux: maybe", "invalid boolean value"},
		{Server, "a: [", "yaml:"},
		{Server, "cluster-cidr: 10.42.0.0", "invalid cluster-cidr"},
		{Server, "cluster-reset: true\nserver: https://a", "cannot perform cluster-reset while server URL is set"},
		{Server, "node-label: [node-role.kubernetes.io/worker=true]", "labels specified with --node-labels"},
		{Server, `node-label: ["node.longhorn.io/disk='config'"]`, "invalid node labels: ''config''"},
	} {
		c, err := Load(test.role, source(test.document))
		if err == nil {
			err = c.Check()
		}
		if err == nil {
			err = c.CheckLabels()
		}
		if err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s %q: got %v, want %q", test.role, test.document, err, test.want)
		}
	}
}

func TestCriticalValuesCompareEffectiveSettings(t *testing.T) {
	first := load(t, Server, source("cluster-dns: 10.43.0.10\ndisable: [traefik]")).Critical()
	second := load(t, Server, source("secrets-encryption: true\ndisable: servicelb,traefik")).Critical()
	if got := second.Mismatches(first); !slices.Equal(got, []string{"disable", "secrets-encryption"}) {
		t.Errorf("mismatches = %q", got)
	}
}
