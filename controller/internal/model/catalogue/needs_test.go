package catalogue

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

func TestSELinuxRulesAreOptionalAndOnlyForEnabledAddons(t *testing.T) {
	optional := regexp.MustCompile(`^\(optional (\w+) \(allow (\w+ \w+) \((\w+) \([a-z_ ]+\)\)\)\)\n$`)
	const accepted = "container_t kernel_t tcp_socket"
	for _, test := range []struct {
		change func(*spec.Cluster)
		want   []string
	}{
		{nil, []string{accepted}},
		{func(c *spec.Cluster) { c.Addons[spec.AddonLonghorn] = spec.Addon{Enabled: spec.On} }, []string{
			accepted, "iscsid_t self capability", "container_t container_var_lib_t sock_file", "container_t container_runtime_t unix_stream_socket",
		}},
	} {
		c := cluster(test.change)
		var blocks, got []string
		for line := range strings.Lines(HostNeeds(c, c.ControlPlanes[0]).SELinuxRules) {
			// A module that does not load keeps k3s from starting on every node.
			rule := optional.FindStringSubmatch(line)
			if rule == nil || slices.Contains(blocks, rule[1]) {
				t.Fatalf("%q is not one rule in an optional block of its own name", line)
			}
			blocks, got = append(blocks, rule[1]), append(got, rule[2]+" "+rule[3])
		}
		if !slices.Equal(got, test.want) {
			t.Errorf("got %q, want %q", got, test.want)
		}
	}
}
