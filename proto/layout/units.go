package layout

import _ "embed" // For the unit files.

// The parts of an agent update's trial.
const (
	// AgentRollbackUnit is pulled in by AgentUnit, and is never enabled.
	AgentRollbackUnit = "hk-agent-rollback.service"
	// AgentPreviousBinary exists only while an update is on trial.
	AgentPreviousBinary = AgentBinary + ".previous"
)

// The kinds of the events in which an agent reports an update of its controller. hkctl reads
// them through a controller of any version. A put-back's message starts "controller VERSION ".
const (
	ControllerOnTrial = "controller-on-trial"
	ControllerUpdated = "controller-updated"
	ControllerPutBack = "controller-put-back"
)

// The text of hkctl's own units. Images install the same files from the units folder.
var (
	//go:embed units/hk-agent.service
	AgentUnitText string
	//go:embed units/hk-agent-rollback.service
	AgentRollbackUnitText string
	//go:embed units/hk-controller.service
	ControllerUnitText string
)

// UnitFile is a unit's name and text.
type UnitFile struct{ Name, Text string }

// Units returns every unit that belongs in UnitDir on a new server. Only AgentUnit is enabled.
func Units() []UnitFile {
	return []UnitFile{
		{AgentUnit, AgentUnitText},
		{AgentRollbackUnit, AgentRollbackUnitText},
		{ControllerUnit, ControllerUnitText},
	}
}
