package hetznerdata

import (
	"encoding/json"
	"errors"
	"os"
	"testing"
)

func TestReleasedLabelsKeepTheirMeaning(t *testing.T) {
	const clusterID, volume = "0123456789abcdef", "volume prod-web-1-data-146c1a0c"
	var resources map[string]map[string]string
	data, err := os.ReadFile("testdata/dadc4d0/hetzner-labels.json")
	if err := errors.Join(err, json.Unmarshal(data, &resources)); err != nil {
		t.Fatal(err)
	}
	for name, labels := range resources {
		ours := Owned(labels, clusterID) && labels[LabelName] == "prod"
		if labels[LabelNodeGroup] != "" {
			ours = OwnsServer(labels, "prod", clusterID)
		}
		if ours != (name != "snapshot") || OwnsServer(labels, "prod", "ffffffffffffffff") {
			t.Errorf("%s has the wrong owner: %v", name, labels)
		}
	}
	for _, want := range []struct{ resource, label, value string }{
		{"server prod-cp-1", LabelRole, RoleControlPlane},
		{"server prod-cp-1", LabelBackups, "true"},
		{"server prod-web-1", LabelRole, RoleWorker},
		{"server prod-web-1", LabelPool, "web"},
		{"server prod-nat-1", LabelRole, RoleNAT},
		{"load_balancer prod-api", LabelRole, RoleAPI},
		{"firewall prod", LabelProtected, "true"},
		{volume, LabelNode, "prod-web-1"},
		{volume, LabelVolume, "data"},
		{"snapshot", LabelOS, "microos"},
		{"snapshot", LabelVersion, "v0.1.0"},
	} {
		if got := resources[want.resource][want.label]; got != want.value {
			t.Errorf("%s: %s is %q, want %q", want.resource, want.label, got, want.value)
		}
	}
}
