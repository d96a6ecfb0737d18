package finding

// What can be wrong with backups, and with the way back from one.
var (
	BackupLocalOnly = define(Kind{Code: "backup-local-only", Area: AreaController, Warning: true,
		Cause: "There is no bucket and no cloud worker, so scheduled backups exist only on the control planes' disks and are lost with them.",
		Fix:   "Set `backup.s3` in the cluster file, or add a worker that is not external. Until then, `hkctl apply` and `hkctl backup create` keep a copy on this machine."})
	BackupSkipped = define(Kind{Code: "backup-skipped", Area: AreaController, Warning: true,
		Cause: "A command that makes a backup on its way could not make it, or could not copy it to this machine, and went on.",
		Fix:   "Mend the cause, and run `hkctl backup create`."})
	BackupOverdue = define(Kind{Code: "backup-overdue", Area: AreaController, Warning: true,
		Cause: "A scheduled backup failed, or a backup could not be copied to the bucket or the workers. It is tried again every few minutes.",
		Fix:   "Mend the cause. `hkctl backup create` tries at once."})
	BackupFailed = define(Kind{Code: "backup-failed", Area: AreaController, Blocking: true,
		Cause: "A backup could not be made or read. Making one needs a running Kubernetes, and room on the control plane's disk for two copies of etcd's data.",
		Fix:   "See `hkctl doctor`, and try again."})
	BucketFailing = define(Kind{Code: "backup-bucket-failing", Area: AreaController, Blocking: true,
		Cause: "The S3 store refused a request, or did not answer.",
		Fix:   "Check `backup.s3`: the bucket must exist, and the key must be allowed to list, read, write and delete in it."})
	BackupUnknown = define(Kind{Code: "backup-unknown", Area: AreaController, Blocking: true,
		Cause: "No backup has that name on the control planes, the workers, the bucket or this machine.",
		Fix:   "`hkctl backup list` shows the names. For a downloaded backup, give the file's path."})
	BackupUnusable = define(Kind{Code: "backup-unusable", Area: AreaController, Blocking: true,
		Cause: "The archive is damaged, belongs to another cluster, or was made by a newer hkctl or k3s. Nothing was changed.",
		Fix:   "Choose another from `hkctl backup list`."})
	BackupKeyMissing = define(Kind{Code: "backup-key-missing", Area: AreaController, Blocking: true,
		Cause: "No controller is left to open the backup, and this machine has no key that does.",
		Fix:   "Pass --identity with the file under backups/ in the HKCTL_HOME of an admin who has run `hkctl apply`, or with the private key of one of `backup.recipients`."})
	BackupKeyUnsaved = define(Kind{Code: "backup-key-unsaved", Area: AreaController, Warning: true,
		Cause: "hkctl could not keep the key that opens the backups. It is needed once every control plane is lost.",
		Fix:   "Run `hkctl backup create` with an HKCTL_HOME that lasts, or list a key of your own in `backup.recipients`."})
	SurvivorsCutOff = define(Kind{Code: "restore-survivors-cut-off", Area: AreaController, Warning: true,
		Cause: "Agents know their controllers only by address and by hkctl's CA. A restore onto new servers got none of the old addresses back, or its backup is older than the CA.",
		Fix:   "Replace each node that stays disconnected, with `hkctl node replace`."})
	PoolUnknown = define(Kind{Code: "restore-pool-unknown", Area: AreaController, Blocking: true,
		Cause: "A server outlived the control planes, and its pool is newer than the backup. It is one of the cluster's nodes again, and runs as it was until a cluster file describes it.",
		Fix:   "Run `hkctl apply` with the file that has the pool."})
	RestoreLeft = define(Kind{Code: "restore-left", Area: AreaController, Warning: true,
		Cause: "Something is newer than the backup, or lies outside it. A restore leaves that as it is.",
		Fix:   "After the restore, compare your cluster file with the cluster: `hkctl plan`."})
	RecoveryRefused = define(Kind{Code: "recovery-refused", Area: AreaController, Blocking: true,
		Cause: "A restore or a recovery is not needed, or cannot begin on this control plane as things stand.",
		Fix:   "See `hkctl status`."})
	RecoveryStopped = define(Kind{Code: "recovery-stopped", Area: AreaController, Blocking: true,
		Cause: "A restore or a recovery did not finish. The control planes stay as it left them, and nothing else is changed until one does.",
		Fix:   "Mend the cause, and run `hkctl restore NAME` or `hkctl recover` again. `hkctl recover --node` can start from another control plane's data."})
	ControlPlaneFenced = define(Kind{Code: "control-plane-fenced", Area: AreaController, Blocking: true,
		Cause: "A control plane did not answer during a restore or a recovery, and was powered off. Its disk has etcd's data of before.",
		Fix:   "Run `hkctl node replace NODE`. Or power it on, one such server at a time: it joins again once its agent connects."})
	RestoreUndid = define(Kind{Code: "restore-undid", Area: AreaController, Warning: true,
		Cause: "A restore brings back something from the backup's time that you may have changed since.",
		Fix:   "Make that change again."})
)
