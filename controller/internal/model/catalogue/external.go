package catalogue

import "github.com/hkctl/hkctl/controller/internal/model/spec"

// ExternalLabel is "true" on every external node. The chart of Hetzner's CSI driver keeps its node pods off those that have it.
const ExternalLabel = "instance.hetzner.cloud/is-root-server"

// Keys of the Hetzner Secret, where the CCM's chart looks for them.
const (
	RobotUserKey     = "robot-user"
	RobotPasswordKey = "robot-password"
)

func (t target) hasExternal() bool { return len(t.ExternalPools()) > 0 }

// onCloudServers keeps a pod off external nodes. It would find no metadata service
// there, and would bring the project's token to a machine that hkctl does not control.
func (t target) onCloudServers(pod values) values {
	if !t.hasExternal() {
		return pod
	}
	term := values{"matchExpressions": []values{{"key": ExternalLabel, "operator": "NotIn", "values": []string{"true"}}}}
	return setAt(pod, "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms", []values{term})
}

// withVolumeTopology keeps a pod whose Hetzner volume is yet to be made off external nodes, where it would stay Pending.
// Volumes then ask for a label that the CCM gives every cloud server, so they still attach when the last external pool has gone.
func (t target) withVolumeTopology(csi values) values {
	if !t.hasExternal() || !t.AddonEnabled(spec.AddonCCM) {
		return csi
	}
	return setAt(csi, "global.enableProvidedByTopology", true)
}

func (t target) withRobot(ccm values) values {
	if t.Robot == nil {
		return ccm
	}
	// For as long as its list lacks a new or renamed server, it would delete that Node. This is 120 of Robot's 200 listings an hour at most.
	return setAt(setAt(ccm, "robot.enabled", true), "env.ROBOT_CACHE_TIMEOUT.value", "30s")
}
