package rollout

import (
	"context"

	"github.com/hkctl/hkctl/controller/internal/model/node"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	reconfigure = hkctlv1.TaskKind_TASK_KIND_RECONFIGURE
	restart     = hkctlv1.TaskKind_TASK_KIND_RESTART
	reboot      = hkctlv1.TaskKind_TASK_KIND_REBOOT
	updateOS    = hkctlv1.TaskKind_TASK_KIND_UPDATE_OS
	resize      = hkctlv1.TaskKind_TASK_KIND_RESIZE
	remove      = hkctlv1.TaskKind_TASK_KIND_REMOVE
)

// step is one part of a task. It can be repeated.
type step func(work, context.Context) error

// kind is all that sets one kind of task apart. Every kind passes the gate and is drained before it acts.
type kind struct {
	noun, done string
	disruption node.Disruption
	// askable reports whether an operator may ask for it on a node; nil for never.
	askable func(*hkctlv1.NodeRecord) bool
	// prepare does what disrupts nothing, and may be nil.
	prepare step
	act     step
	// undo takes a failed act back; nil if there is no safe way.
	undo step
}

var kinds = map[hkctlv1.TaskKind]kind{
	reconfigure: {noun: "change", done: "reconfigured", prepare: work.backUpBeforeUpgrade, act: work.moveToNewRevision, undo: work.moveToOldRevision},
	restart:     {noun: "restart", done: "restarted", askable: node.RunsK3s, act: work.restartK3s},
	reboot:      {noun: "reboot", done: "rebooted", askable: anyNode, act: work.reboot},
	updateOS:    {noun: "OS update", done: "updated", askable: anyNode, prepare: work.installOSUpdate, act: work.reboot, undo: work.rollBackOS},
	resize:      {noun: "resize", done: "resized", prepare: work.awaitOtherController, act: work.changeType, undo: work.changeTypeBack},
	remove:      {noun: "removal", done: "removed", disruption: node.Removal, askable: anyNode, prepare: work.awaitReplacement, act: work.removeNode},
}

func anyNode(*hkctlv1.NodeRecord) bool { return true }

func (k kind) removes() bool { return k.disruption == node.Removal }
