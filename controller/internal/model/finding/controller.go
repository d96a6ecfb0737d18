package finding

// Refusals and faults of the controller itself.
var (
	CredentialRefused = define(Kind{Code: "credential-refused", Area: AreaController, Blocking: true,
		Cause: "The credential has expired, was revoked, or belongs to another cluster.",
		Fix:   "Ask an admin for a new one from `hkctl access grant`."})
	AdminNeeded = define(Kind{Code: "admin-needed", Area: AreaController, Blocking: true,
		Cause: "A viewer's credential was used for a command that changes something or shows a secret.",
		Fix:   "Use an admin's credential."})
	NoActiveController = define(Kind{Code: "no-active-controller", Area: AreaController,
		Cause: "No controller holds the Lease, which needs a working Kubernetes API. Status and logs still work.",
		Fix:   "Run `hkctl apply`, which powers on the control planes that are off. Mend k3s on those that run. If most are lost, run `hkctl recover`."})
	NodeUnknown = define(Kind{Code: "node-unknown", Area: AreaController, Blocking: true,
		Cause: "The command names a node that the cluster does not have.",
		Fix:   "Take a name from `hkctl status`."})
	ExecDisabled = define(Kind{Code: "exec-disabled", Area: AreaController, Blocking: true,
		Cause: "The cluster file has `controller.exec: false`.",
		Fix:   "Remove `controller.exec: false` from the cluster file, and apply."})
	CallFailed = define(Kind{Code: "agent-call-failed", Area: AreaController,
		Cause: "The agent could not read the journal or start the command.",
		Fix:   "Read the message, and `hkctl logs NODE -u hk-agent`."})
	ApplyConflict = define(Kind{Code: "apply-conflict", Area: AreaController, Blocking: true,
		Cause: "Another apply was committed, or the cluster changed, after this one's plan was made.",
		Fix:   "Look at `hkctl plan`, and apply again."})
	LossNotApproved = define(Kind{Code: "loss-not-approved", Area: AreaController, Blocking: true,
		Cause: "Making the cluster match the file would lose something that no approved plan showed, so hkctl has left it as it is.",
		Fix:   "Run `hkctl plan` to see what would be lost, and then `hkctl apply --allow-delete`; or put it back in the cluster file."})
	DeleteNotAllowed = define(Kind{Code: "delete-not-allowed", Area: AreaController, Blocking: true,
		Cause: "The plan has a loss, such as a server, an address or an add-on's data, which `--yes` alone never does.",
		Fix:   "Check the plan, and apply with `--allow-delete`."})
	HkctlTooOld = define(Kind{Code: "hkctl-too-old", Area: AreaController, Blocking: true,
		Cause: "A newer hkctl has updated the cluster. This one may look, and would undo what it does not know.",
		Fix:   "Install the version that the message names, or a newer one."})
	ControllerPutBack = define(Kind{Code: "controller-put-back", Area: AreaController, Blocking: true,
		Cause: "A new controller exited or did not answer, so its agent put the old one back, and the update stopped.",
		Fix:   "Apply with a newer hkctl. If the cause was on the node, mend it; this version is tried again after `hkctl node reboot NODE`."})
	UpdateUnfinished = define(Kind{Code: "update-unfinished", Area: AreaController, Blocking: true,
		Cause: "A control plane still runs an older controller, which could not read what a newer one writes.",
		Fix:   "Look at that node in `hkctl doctor` and `hkctl events`, and apply again."})
	PlanIncomplete = define(Kind{Code: "plan-incomplete", Area: AreaController, Warning: true,
		Cause: "The file has a setting that is newer than the cluster's controller, so only the updated one can say what it does to servers.",
		Fix:   "Run `hkctl apply`. If the setting changes more than this plan shows, it asks again after the update."})
	SecretsNotCompared = define(Kind{Code: "secrets-not-compared", Area: AreaController, Warning: true,
		Cause: "A viewer's plan compares no secret, since the answer would confirm a guess.",
		Fix:   "An admin's plan shows which of them change."})
	HetznerNotChecked = define(Kind{Code: "hetzner-not-checked", Area: AreaController, Warning: true,
		Cause: "A viewer planned with no Hetzner token, so a type, location or image that Hetzner lacks goes unnoticed until the apply.",
		Fix:   "Set HCLOUD_TOKEN to a read-only token to have them checked."})
	PlanStale = define(Kind{Code: "plan-stale", Area: AreaController, Blocking: true,
		Cause: "The cluster, the file, its local files or its secrets have changed since the plan was saved.",
		Fix:   "Save a new plan with `hkctl plan --out FILE`, review it, and apply that."})
	PlanUnreadable = define(Kind{Code: "plan-unreadable", Area: AreaController, Blocking: true,
		Cause: "The file given to `--plan` is missing, damaged, not a saved plan, or from a newer hkctl.",
		Fix:   "Save a new plan with `hkctl plan --out FILE`."})
	ApplyReplaced = define(Kind{Code: "apply-replaced", Area: AreaController, Blocking: true,
		Cause: "While this command waited, another apply gave the cluster a different file.",
		Fix:   "Agree on one file with whoever applied it. `hkctl plan` shows how yours differs."})
	UpdateSkipped = define(Kind{Code: "update-skipped", Area: AreaController, Warning: true,
		Cause: "This hkctl is newer than the cluster, and has no agent or controller to give it.",
		Fix:   "Install hkctl with its libexec folder, or point HKCTL_LIBEXEC at that."})
	UpdatedOnly = define(Kind{Code: "updated-only", Area: AreaController, Blocking: true,
		Cause: "The agents and controllers were updated, and then the rest of the plan was declined or refused.",
		Fix:   "Look at `hkctl plan`, and apply again. The add-ons stay as they are until then."})
	RecordUnsaved = define(Kind{Code: "record-unsaved", Area: AreaController,
		Cause: "The controller cannot save the cluster record: its disk is full, Kubernetes refuses the write, or the record has outgrown a Secret.",
		Fix:   "Free space under /var on the control plane, or move large manifests into a chart."})
	RecordTooLarge = define(Kind{Code: "record-too-large", Area: AreaController,
		Cause: "After this plan, the cluster record could outgrow the Secret that the control planes share. It holds about 4,000 servers.",
		Fix:   "Lower a pool's `count` or `autoscale.max`."})
	RevisionUnknown = define(Kind{Code: "revision-unknown", Area: AreaController,
		Cause: "The cluster never had that revision, or no longer keeps its file.",
		Fix:   "Choose one that `hkctl history` lists."})
	ServerUnrecorded = define(Kind{Code: "server-unrecorded", Area: AreaController, Warning: true,
		Cause: "A server carries the cluster's ID and is not in its record, as after a restore of an older backup. It is billed, and cannot join.",
		Fix:   "Delete it with `hcloud server delete NAME`. `hkctl destroy` also does."})
	ServersVanish = define(Kind{Code: "servers-vanish", Area: AreaHetzner, Blocking: true,
		Cause: "Hetzner accepted several servers of a pool, and then failed to create them.",
		Fix:   "Give the pool a `fallback`, or apply again later."})
	Frozen = define(Kind{Code: "destroy-under-way", Area: AreaController, Blocking: true,
		Cause: "`hkctl destroy` has stopped the controller's work, and did not finish.",
		Fix:   "Run `hkctl destroy` again, or `hkctl apply` to keep the cluster."})
)

// TooOldFor is the refusal of an hkctl that is older than a cluster's version.
func TooOldFor(version string) error {
	return Refusal(HkctlTooOld.Newf("the cluster runs hkctl %s, and an older hkctl may only look at it; get %[1]s or newer", version))
}
