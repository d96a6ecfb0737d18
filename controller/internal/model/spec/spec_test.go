package spec

import (
	"bytes"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"
)

func sample() *Cluster {
	c := &Cluster{
		Name:          "prod",
		ControlPlanes: []Pool{{Name: "cp", Type: "cx23", Locations: []string{"fsn1", "nbg1"}, Count: 3}},
		Workers: []Pool{{
			Name: "burst", Type: "cx33", Location: "fsn1", Autoscale: &Autoscale{Max: 5},
			Fallback:    []Placement{{Type: "cpx32"}, {Location: "nbg1"}, {Type: "cx33"}},
			KubeletArgs: []string{"max-pods=50"},
			Node:        Node{Swap: NoSize, Sysctls: Sysctls{"a.b": "2"}, KubeReserved: Reservation{CPU: "1"}},
		}},
		K3s:    K3s{KubeletArgs: []string{"max-pods=200", "v=2"}, ServerConfig: K3sConfig{"debug": K3sText("true"), "tls-san": K3sList("a")}},
		Node:   Node{Swap: GiB, Sysctls: Sysctls{"a.b": "1", "c.d": "1"}, KubeReserved: Reservation{Memory: "1Gi"}},
		Backup: Backup{S3: &S3{AccessKey: Secret{Env: "ID"}.WithValue("access-id"), SecretKey: Literal("literal-secret")}},
		Charts: []Chart{{Name: "app", Values: Values{"auth": map[string]any{"adminPassword": "helm-password", "user": "administrator"}}}},
	}
	c.Defaults()
	return c
}

func same(t *testing.T, got any, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("got %s, want %s", text, want)
	}
}

func TestStoredFormReadsBack(t *testing.T) {
	data, err := Marshal(sample())
	if err != nil {
		t.Fatal(err)
	}
	back, err := Unmarshal(data)
	if err != nil {
		t.Fatal(err)
	}
	if again, _ := Marshal(back); !bytes.Equal(again, data) || back.Backup.S3.SecretKey.Reveal() != "literal-secret" {
		t.Errorf("got %s, want %s", again, data)
	}
	if _, err := Unmarshal([]byte(`{"name":"prod"}`)); err == nil || !strings.Contains(err.Error(), "names no format") {
		t.Errorf("with no version: %v", err)
	}
	for _, newer := range []string{`{"version":2}`, `{"version":1,"later":true}`} {
		if _, err := Unmarshal([]byte(newer)); err == nil || !strings.Contains(err.Error(), "newer") {
			t.Errorf("%s: %v", newer, err)
		}
	}
}

func TestSecretsAreNeverShown(t *testing.T) {
	c := sample()
	var shown bytes.Buffer
	fmt.Fprintf(&shown, "%v %+v %#v %q %x", *c.Backup.S3, c.Backup.S3, *c.Backup.S3, c.Backup.S3.SecretKey, c.Backup.S3.SecretKey)
	slog.New(slog.NewJSONHandler(&shown, nil)).Info("s3", "key", c.Backup.S3.SecretKey)
	redacted, _ := Marshal(c.Redacted())
	shown.Write(redacted)
	same(t, c.SecretValues(), "[literal-secret helm-password access-id]")
	for _, secret := range c.SecretValues() {
		if strings.Contains(shown.String(), secret) {
			t.Errorf("%s is in %s", secret, &shown)
		}
	}
}

func TestPoolSettingsAreLaidOverTheClusters(t *testing.T) {
	c := sample()
	burst, _ := c.Pool("burst")
	same(t, c.NodeSettings(burst).Swap, "0")
	same(t, c.NodeSettings(c.ControlPlanes[0]).Swap, "1G")
	same(t, c.NodeSettings(burst).Sysctls, "map[a.b:2 c.d:1]")
	same(t, c.KubeletArgs(burst), "[kube-reserved=cpu=1,memory=1Gi v=2 max-pods=50]")
	same(t, len(c.K3sConfigOf(burst)), "0")
	same(t, c.NodeSettings(burst).SELinux.Enabled, "true")
	burst.OS = Debian13
	same(t, c.NodeSettings(burst).SELinux.Enabled, "false")
}

func TestControlPlanesAreTaintedOnlyBesideStaticWorkers(t *testing.T) {
	c := sample()
	same(t, c.TaintsOf(c.ControlPlanes[0]), "[]")
	c.Workers = append(c.Workers, Pool{Name: "static", Count: 1})
	same(t, c.TaintsOf(c.ControlPlanes[0]), "[node-role.kubernetes.io/control-plane:NoSchedule]")
	c.ScheduleOnControlPlanes = On
	same(t, c.ControlPlanesTainted(), "false")
}

func TestNames(t *testing.T) {
	var groups []string
	for _, g := range sample().NodeGroups("0123456789abcdef") {
		groups = append(groups, g.Name+" "+g.Type+" "+g.Location)
	}
	if want := []string{"prod-burst-01234567 cx33 fsn1", "prod-burst-01234567-1 cpx32 fsn1", "prod-burst-01234567-2 cx33 nbg1"}; !slices.Equal(groups, want) {
		t.Errorf("got %q, want %q", groups, want)
	}
	for name, want := range map[string]int{"prod-a-12": 12, "prod-a-1-2": 0, "prod-a-01": 0, "7": 0} {
		if n, _ := ServerNumber("prod", "a", name); n != want {
			t.Errorf("%s: got %d, want %d", name, n, want)
		}
	}
}

func TestWindowOverMidnight(t *testing.T) {
	w := &Window{Days: []Weekday{"sat"}, Start: 22 * 60, End: 4 * 60, Timezone: "Europe/Berlin"}
	// 2 January 2027 is a Saturday, and Berlin is an hour ahead.
	for at, want := range map[string]bool{"02 02:00": false, "02 20:59": false, "02 21:00": true, "03 02:59": true, "03 03:00": false, "03 22:00": false} {
		now, err := time.Parse("2006-01-02 15:04", "2027-01-"+at)
		if err != nil || w.Open(now) != want {
			t.Errorf("%s: want %t (%v)", at, want, err)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]string{"2G": "2G", "2 GiB": "2G", "100": "100G", "1.5g": "1536M", "1T": "1024G", "0": "0", "-1G": "", "2X": "", "NaN": "", "1e99": "", "": ""} {
		var size Size
		if err := size.UnmarshalText([]byte(text)); (err != nil) != (want == "") || err == nil && size.String() != want {
			t.Errorf("%q: got %s, %v; want %q", text, size, err, want)
		}
	}
}
