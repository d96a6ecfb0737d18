package memhost

import (
	"context"
	"time"

	"github.com/hkctl/hkctl/agent/internal/pause"
	"github.com/hkctl/hkctl/proto/layout"
)

// InstallImage does what building an image does: it installs hkctl's programs,
// with the given content, and its units, and enables the agent.
func (m *Machine) InstallImage(agent, controller []byte) {
	m.WriteFile(layout.AgentBinary, agent, 0o755)
	if controller != nil {
		m.WriteFile(layout.ControllerBinary, controller, 0o755)
	}
	for _, file := range layout.Units() {
		m.WriteFile(layout.UnitDir+"/"+file.Name, []byte(file.Text), 0o644)
	}
	m.Enable(layout.AgentUnit)
}

// agentTrial is the wait in hk-agent-rollback.service.
const agentTrial = 45 * time.Second

// rollBackAgent is the script of hk-agent-rollback.service.
func (m *Machine) rollBackAgent(ctx context.Context, _ *Process) int {
	if pause.For(ctx, agentTrial) && (files{m}).Rename(layout.AgentPreviousBinary, layout.AgentBinary) == nil {
		_ = systemd{m}.Restart(ctx, layout.AgentUnit)
	}
	return 0
}
