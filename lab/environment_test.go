package lab_test

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/labtest"
)

func TestCommandsInheritNothingThatLeadsToARealCluster(t *testing.T) {
	for _, name := range []string{"HCLOUD_TOKEN_FILE", "HCLOUD_CONTEXT", "KUBECONFIG", "HKCTL_CREDENTIAL", "HKCTL_CREDENTIAL_FILE"} {
		t.Setenv(name, "of-a-real-cluster")
	}
	for _, variable := range labtest.Start(t, lab.Options{}).Environment() {
		if strings.HasSuffix(variable, "=of-a-real-cluster") {
			t.Errorf("a command would get %s", variable)
		}
	}
}
