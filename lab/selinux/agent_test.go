package selinux

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hkctl/hkctl/agent/agenttest"
	"github.com/hkctl/hkctl/images/packer"
	"github.com/hkctl/hkctl/lab/assets"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const (
	k3sProgram = "#!/bin/sh\nexec sleep infinity\n"
	// With no Restart, only the agent can start it again.
	k3sUnit = "[Service]\nType=exec\nExecStart=" + layout.K3sBinary + "\n\n[Install]\nWantedBy=multi-user.target\n"
)

// kube-hetzner's issue 1148: k3s keeps the label of a temp file, and systemd may not run it.
func TestAgentRepairsK3sLabel(t *testing.T) {
	if testing.Short() {
		t.Skip("the guest is left out of short runs")
	}
	if err := Available(); err != nil {
		t.Skip("cannot run the SELinux guest:", err)
	}
	if err := Prepare(t.Context(), t.Output()); err != nil {
		t.Fatal(err)
	}
	scenario := os.DirFS(writeScenario(t))
	ctx, cancel := context.WithTimeout(t.Context(), 9*time.Minute)
	defer cancel()
	output, err := Run(ctx, scenario, t.Output())
	if err != nil {
		t.Fatal(err)
	}
	t.Log(output)
	moments := map[string]string{}
	for _, section := range strings.Split("\n"+output, "\n== ")[1:] {
		name, shown, _ := strings.Cut(section, "\n")
		moments[name] = shown
	}

	denied := []string{`mode: Enforcing`, `label: \S+:user_tmp_t:`, `ExecMainStatus=203`,
		`avc:  denied  \{ execute \}.*scontext=\S+:init_t:.*tcontext=\S+:user_tmp_t:.*permissive=0`}
	repaired := []string{`mode: Enforcing`, `label: \S+:lab_k3s_exec_t:`, `SubState=running`, `msg=repaired .*/usr/local/bin/k3s.*user_tmp_t`}
	if err := shows(moments["planted"], denied); err != nil {
		t.Errorf("the denial did not occur: %v", err)
	}
	if err := shows(moments["control"], append(denied, `read-only file system`)); err != nil {
		t.Errorf("an agent that may not relabel should leave the fault, and say why: %v", err)
	}
	if shows(moments["control"], repaired) == nil {
		t.Error("the check for a repair passes with the repair switched off")
	}
	if err := shows(moments["shipped"], repaired); err != nil {
		t.Errorf("the agent did not repair it: %v", err)
	}
}

func shows(shown string, patterns []string) error {
	var err error
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(shown) {
			err = errors.Join(err, fmt.Errorf("nothing matches %s", pattern))
		}
	}
	return err
}

// writeScenario builds the agent, and gives it a stored state to converge on with no controller.
func writeScenario(t *testing.T) string {
	t.Helper()
	dir, programs := t.TempDir(), t.TempDir()
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags=grpcnotrace", "-ldflags=-s -w",
		"-o", programs, "github.com/hkctl/hkctl/agent/cmd/hk-agent")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if err := errors.Join(
		assets.Run(build),
		os.WriteFile(filepath.Join(programs, layout.ControllerProgram), nil, 0o755), // A worker never runs it.
		packer.WritePayload(filepath.Join(dir, "payload"), programs),
		os.CopyFS(dir, os.DirFS("testdata")),
		os.WriteFile(filepath.Join(dir, "k3s"), []byte(k3sProgram), 0o755),
		os.WriteFile(filepath.Join(dir, layout.K3sServerUnit), []byte(k3sUnit), 0o644),
		agenttest.StoreDesired(filepath.Join(dir, "state"), &hkctlv1.DesiredState{
			Generation: 1, Digest: "seeded", NodeName: "guest",
			Binaries: []*hkctlv1.Binary{{Path: layout.K3sBinary, Sha256: fmt.Sprintf("%x", sha256.Sum256([]byte(k3sProgram)))}},
			Units:    []*hkctlv1.Unit{{Name: layout.K3sServerUnit, Content: k3sUnit, Running: true}},
		}),
	); err != nil {
		t.Fatal(err)
	}
	return dir
}
