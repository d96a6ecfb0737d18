package finding

// AreaCommand holds what goes wrong between hkctl, its machine and a controller.
const AreaCommand Area = "hkctl itself"

// What hkctl finds on its own.
var (
	Usage = define(Kind{Code: "usage", Area: AreaCommand, Blocking: true,
		Cause: "The command line has an unknown command or flag, or a wrong argument.",
		Fix:   "See the command's --help."})
	NotConfirmed = define(Kind{Code: "not-confirmed", Area: AreaCommand, Blocking: true,
		Cause: "The command needs a confirmation, and got none.",
		Fix:   "Run it again with --yes to go ahead."})
	FileExists = define(Kind{Code: "file-exists", Area: AreaCommand, Blocking: true,
		Cause: "hkctl never writes over a file of yours.",
		Fix:   "Move it away, or name another file."})
	Interrupted = define(Kind{Code: "interrupted", Area: AreaCommand,
		Cause: "hkctl got a signal. What a controller has accepted goes on without it.",
		Fix:   "Run the command again; it goes on from where it stopped."})
	CommandFailed = define(Kind{Code: "command-failed", Area: AreaCommand,
		Cause: "A step failed in a way that has no code of its own. The message names the step.",
		Fix:   "Try again. If it fails the same way, report it with `hkctl support-bundle`."})
	ClusterUnknown = define(Kind{Code: "cluster-unknown", Area: AreaCommand, Blocking: true,
		Cause: "hkctl cannot tell which cluster is meant, or there is none of that name.",
		Fix:   "Name the cluster with -f FILE or --name NAME, or create it with `hkctl apply`."})
	CredentialsMissing = define(Kind{Code: "credentials-missing", Area: AreaCommand, Blocking: true,
		Cause: "The cluster exists, but was started from another machine or another HKCTL_HOME.",
		Fix:   "Point HKCTL_HOME at its credentials, or have an admin run `hkctl access grant`. For a new cluster, choose another name; `hkctl destroy` needs only the Hetzner token."})
	CredentialsUnusable = define(Kind{Code: "credentials-unusable", Area: AreaCommand, Blocking: true,
		Cause: "A file under HKCTL_HOME cannot be read or written, is damaged, or comes from a newer hkctl.",
		Fix:   "Mend the file or its permissions, or set HKCTL_HOME to a folder that you can write."})
	ApplyUnderWay = define(Kind{Code: "first-apply-under-way", Area: AreaCommand, Blocking: true,
		Cause: "Another hkctl on this machine is starting the same cluster.",
		Fix:   "Let it finish, or stop it and run this one again."})
	ProgramsMissing = define(Kind{Code: "programs-missing", Area: AreaCommand, Blocking: true,
		Cause: "A stock image gets hk-agent and hk-controller from hkctl, which does not have the right ones.",
		Fix:   "Keep libexec/ beside hkctl's bin/ folder, as `make install` and the archives do, or set HKCTL_LIBEXEC to libexec/hkctl."})
	FirstApplyChanged = define(Kind{Code: "first-apply-changed", Area: AreaCommand, Blocking: true,
		Cause: "A first apply was cut short, and the file or hkctl itself has changed so that it cannot go on with the server that exists.",
		Fix:   "Finish it with the file and the hkctl that began it, or run `hkctl destroy` and start again."})
	FirstServerSilent = define(Kind{Code: "first-server-silent", Area: AreaCommand, Blocking: true,
		Cause: "The cluster's first server did not answer in time: it did not boot, its user data did not run, or something between here and there drops the connection.",
		Fix:   "Look at its console. `hkctl apply` waits again, and `hkctl destroy` removes it."})
	ProxyRefused = define(Kind{Code: "proxy-refused", Area: AreaCommand, Blocking: true,
		Cause: "The proxy in HKCTL_PROXY or HTTPS_PROXY will not open a tunnel to the first server, which exists and bills.",
		Fix:   "Give the proxy's password, have it allow CONNECT to ports 7443 and 7444, or set HKCTL_PROXY=none to go direct. Then run `hkctl apply` again."})
	ControllerUnreachable = define(Kind{Code: "controller-unreachable", Area: AreaCommand,
		Cause: "No controller answered. Workloads do not depend on one.",
		Fix:   "Check that this machine may open connections to port 7443, then look at a control plane's console."})
	ApplyTimedOut = define(Kind{Code: "apply-timed-out", Area: AreaCommand,
		Cause: "The cluster was not ready within --timeout. The controller goes on working.",
		Fix:   "Run `hkctl doctor` for the cause, or `hkctl apply` to wait again."})
	ApplyUnfinished = define(Kind{Code: "apply-unfinished", Area: AreaCommand, Warning: true,
		Cause: "An apply stopped before the cluster was ready. What it made stays, and is billed.",
		Fix:   "Mend the cause, then run `hkctl apply` again; it goes on from here. `hkctl destroy` removes the whole cluster."})
	FirstServerDiffers = define(Kind{Code: "first-server-differs", Area: AreaCommand, Blocking: true,
		Cause: "The file changed between an interrupted first apply, which made the first server, and the apply that finished it.",
		Fix:   "The cluster works. Run `hkctl apply` again to bring that server in line."})
	DestroyProtected = define(Kind{Code: "destroy-protected", Area: AreaCommand, Blocking: true,
		Cause: "The cluster file sets delete_protection.cluster.",
		Fix:   "Set it to false, run `hkctl apply`, then destroy."})
)
