package finding

// The token.
var (
	TokenMissing = define(Kind{
		Code: "token-missing", Area: AreaHetzner, Blocking: true,
		Cause: "No Hetzner token was found, or the place that should hold it cannot be read.",
		Fix:   "Make a Read & Write token in the Hetzner console (Security, API tokens), and put it in HCLOUD_TOKEN, in a file named by HCLOUD_TOKEN_FILE, or in the hcloud CLI's active context.",
	})
	TokenMalformed = define(Kind{
		Code: "token-malformed", Area: AreaHetzner, Blocking: true,
		Cause: "The Hetzner token holds a character that no token has, usually a quote that was pasted with it.",
		Fix:   "Remove the stray character. A token has only letters and digits.",
	})
	TokenRejected = define(Kind{
		Code: "token-rejected", Area: AreaHetzner, Blocking: true,
		Cause: "Hetzner does not know the token: it was revoked, or copied in part.",
		Fix:   "Make a new Read & Write token in the Hetzner console (Security, API tokens), put it in HCLOUD_TOKEN, and run `hkctl apply`.",
	})
	TokenReadOnly = define(Kind{
		Code: "token-read-only", Area: AreaHetzner, Blocking: true,
		Cause: "The token may read but not write. Hetzner reveals this only at the first write.",
		Fix:   "Make a Read & Write token in the Hetzner console (Security, API tokens), put it in HCLOUD_TOKEN, and run the command again.",
	})
	WrongProject = define(Kind{
		Code: "wrong-project", Area: AreaHetzner, Blocking: true,
		Cause: "The token sees none of the cluster's resources, so it probably belongs to another Hetzner project.",
		Fix:   "Use a token of the project that holds the cluster.",
	})
)

// Hetzner's answers.
var (
	SoldOut = define(Kind{
		Code: "sold-out", Area: AreaHetzner, Blocking: true,
		Cause: "Hetzner has no server of the pool's type in its location, nor of any of its fallbacks.",
		Fix:   "Choose a type or location that can be ordered, or add it to the pool's `fallback`, and run `hkctl apply`.",
	})
	StockLow = define(Kind{
		Code: "stock-low", Area: AreaHetzner, Warning: true,
		Cause: "A type is sold out in a location, but the pool has a fallback or needs no new server now.",
		Fix:   "Nothing is needed now. Add a `fallback` so that the pool can always grow and heal.",
	})
	QuotaExceeded = define(Kind{
		Code: "quota-exceeded", Area: AreaHetzner, Blocking: true,
		Cause: "The Hetzner account has reached one of its limits. They count over all projects, and cannot be read beforehand.",
		Fix:   "Ask for a higher limit in the Hetzner console (Limits), or free some resources, then run `hkctl apply` to go on.",
	})
	RateLimited = define(Kind{
		Code: "rate-limited", Area: AreaHetzner, Warning: true,
		Cause: "The project's hourly budget of API requests, which all its tokens share, is nearly used up. hkctl slows down, and leaves the rest to the CCM and the CSI driver.",
		Fix:   "Wait: the budget refills by one request a second. If it lasts, find what else calls the API in this project.",
	})
	RateLimitExhausted = define(Kind{
		Code: "rate-limit-exhausted", Area: AreaHetzner,
		Cause: "A request found no room in the project's hourly budget for ten minutes.",
		Fix:   "Stop whatever else calls the API in this project, and run the command again.",
	})
	HetznerUnavailable = define(Kind{
		Code: "hetzner-unavailable", Area: AreaHetzner,
		Cause: "Hetzner's API cannot be reached, is failing, or is under maintenance.",
		Fix:   "Check the connection, HCLOUD_ENDPOINT if it is set, and https://status.hetzner.com. It is safe to run the command again.",
	})
	HetznerRefused = define(Kind{
		Code: "hetzner-refused", Area: AreaHetzner, Blocking: true,
		Cause: "Hetzner refused a request for a reason that waiting does not cure. The message holds its answer.",
		Fix:   "Correct what Hetzner's answer names, and run the command again.",
	})
	ActionFailed = define(Kind{
		Code: "action-failed", Area: AreaHetzner,
		Cause: "Hetzner accepted a request, but the work failed or did not end in time.",
		Fix:   "Run the command again. If it keeps failing, give Hetzner's support the action's ID.",
	})
	ResourceProtected = define(Kind{
		Code: "resource-protected", Area: AreaHetzner, Blocking: true,
		Cause: "A resource that should be deleted has delete protection.",
		Fix:   "Switch off the pool's `delete_protection`, or the entry under the file's, and apply with `--allow-delete`; or lift it in Hetzner's console. Then run the command again.",
	})
	NameTaken = define(Kind{
		Code: "name-taken", Area: AreaHetzner, Blocking: true,
		Cause: "The project has a resource of a name that the cluster needs, and it does not carry the cluster's ID. hkctl never adopts by name.",
		Fix:   "Rename or delete that resource, or give the cluster another name.",
	})
	ClusterExists = define(Kind{
		Code: "cluster-exists", Area: AreaHetzner, Blocking: true,
		Cause: "The project already has a cluster of this name, and this machine does not hold its credentials.",
		Fix:   "Use the HKCTL_HOME that made it, choose another name, or remove it with `hkctl destroy`.",
	})
)

// What the cluster file asks of Hetzner and of k3s's releases.
var (
	TypeUnknown = define(Kind{
		Code: "type-unknown", Area: AreaHetzner, Blocking: true,
		Cause: "Hetzner does not offer this server or load balancer type, or not in this location.",
		Fix:   "Choose one of the types that the finding lists.",
	})
	TypeDeprecated = define(Kind{
		Code: "type-deprecated", Area: AreaHetzner, Warning: true,
		Cause: "Hetzner is withdrawing this server type. Running servers stay, but the pool will not be able to grow or heal.",
		Fix:   "Move the pool to the successor that the finding names.",
	})
	LocationUnknown = define(Kind{
		Code: "location-unknown", Area: AreaHetzner, Blocking: true,
		Cause: "Hetzner has no location of this name.",
		Fix:   "Choose one of the locations that the finding lists.",
	})
	ZoneMismatch = define(Kind{
		Code: "zone-mismatch", Area: AreaHetzner, Blocking: true,
		Cause: "A private network lies in one network zone, and the cluster's locations are in several.",
		Fix:   "Keep to the locations of one zone, or set `network.private: false`.",
	})
	NetworkUnusable = define(Kind{
		Code: "network-unusable", Area: AreaHetzner, Blocking: true,
		Cause: "The existing network that the file names is missing, or a network's ranges, routes or vSwitch do not fit the cluster.",
		Fix:   "Correct the network or the file's `network` section as the finding says.",
	})
	RobotRefused = define(Kind{
		Code: "robot-refused", Area: AreaHetzner, Blocking: true,
		Cause: "Hetzner's Robot did not answer, or refused a request about a dedicated server.",
		Fix:   "Check the credentials under `robot`, and look at the server in Robot.",
	})
	SnapshotMissing = define(Kind{
		Code: "snapshot-missing", Area: AreaHetzner, Blocking: true,
		Cause: "The project has no hkctl snapshot of this operating system for this architecture.",
		Fix:   "Run `hkctl image build`, or set `os: debian-13`, which needs no snapshot.",
	})
	ImageUnusable = define(Kind{
		Code: "image-unusable", Area: AreaHetzner, Blocking: true,
		Cause: "An image does not exist, or has another architecture or a larger disk than the server type.",
		Fix:   "Choose an image that suits the pool's type and its fallbacks.",
	})
	K3sReleaseUnknown = define(Kind{
		Code: "k3s-release-unknown", Area: AreaHetzner, Blocking: true,
		Cause: "k3s has no such channel or release.",
		Fix:   "Set `k3s.version` to a channel such as stable or v1.34, or to a release such as v1.34.3+k3s1.",
	})
	K3sReleaseUnsuitable = define(Kind{
		Code: "k3s-release-unsuitable", Area: AreaHetzner, Blocking: true,
		Cause: "The channel leads to a release that is too old, as `testing` does, or not of the minor that it names.",
		Fix:   "Set `k3s.version` to stable, or to a release such as v1.34.3+k3s1. If HKCTL_K3S_CHANNELS names a mirror, check that.",
	})
	K3sReleaseUnreachable = define(Kind{
		Code: "k3s-release-unreachable", Area: AreaHetzner,
		Cause: "k3s's channel server or its release downloads did not give a usable answer.",
		Fix:   "Check the connection and try again. HKCTL_K3S_CHANNELS and HKCTL_K3S_RELEASES name a mirror.",
	})
	FirewallLockout = define(Kind{
		Code: "firewall-lockout", Area: AreaHetzner, Blocking: true,
		Cause: "`firewall.controller_sources` leaves out the address that hkctl calls from or, with no private network, those of new nodes.",
		Fix:   "Add your address to `firewall.controller_sources`.",
	})
	FirewallMayLockOut = define(Kind{
		Code: "firewall-may-lock-out", Area: AreaHetzner, Warning: true,
		Cause: "The firewall admits only some addresses, and yours is unknown, or is missing from `firewall.api_sources`.",
		Fix:   "Check that your public address is listed. If it is not, add it and run `hkctl apply`, which mends the firewall with the Hetzner token alone.",
	})
)

// What a plan refuses.
var (
	SettingFixed = define(Kind{
		Code: "setting-fixed", Area: AreaController, Blocking: true,
		Cause: "The file changes something that is fixed for the life of a cluster.",
		Fix:   "Put the old value back, or create a new cluster and move the workloads.",
	})
	VersionStep = define(Kind{
		Code: "version-step", Area: AreaController, Blocking: true,
		Cause: "The k3s version skips a minor release or goes back to an earlier one. Kubernetes supports neither.",
		Fix:   "Upgrade one minor release at a time. Only an upgrade that has not finished can be taken back, by restoring the backup that it began with.",
	})
	NetworkFull = define(Kind{
		Code: "network-full", Area: AreaHetzner, Blocking: true,
		Cause: "The cluster would outgrow its private network, which Hetzner limits to 100 members.",
		Fix:   "Use fewer, larger servers, or create a cluster with `network.private: false`.",
	})
)

// DestroyIncomplete is what destroy could not delete.
var DestroyIncomplete = define(Kind{
	Code: "destroy-incomplete", Area: AreaHetzner,
	Cause: "Some of the cluster's resources are still there: Hetzner did not delete them in time, or something that is not the cluster's uses them.",
	Fix:   "Run `hkctl destroy` again; it goes on where it stopped.",
})
