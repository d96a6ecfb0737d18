package finding

// What is wrong with the volumes and addresses of a pool's slots.
var (
	VolumeUnused = define(Kind{Code: "volume-unused", Area: AreaHetzner, Warning: true,
		Cause: "A pool's volume was kept with its files when its pool shrank, moved or stopped listing it. No node uses it, and it still bills.",
		Fix:   "Undo that change to use it again, or delete it with `hcloud volume delete ID`."})
	AddressUnused = define(Kind{Code: "address-unused", Area: AreaHetzner, Warning: true,
		Cause: "An address was kept when its pool shrank or stopped using it. No node uses it, and it still bills.",
		Fix:   "Undo that change to use it again, or delete it with the `hcloud` command that the finding gives."})
	FloatingIPUnusable = define(Kind{Code: "floating-ip-unusable", Area: AreaHetzner, Blocking: true,
		Cause: "An address in a pool's `floating_ips` is not in the project, belongs to a cluster, or is assigned to a server that is not this cluster's.",
		Fix:   "Give an address that `hcloud floating-ip list` shows, and unassign it first."})
	VolumeTaken = define(Kind{Code: "volume-taken", Area: AreaHetzner, Blocking: true,
		Cause: "A node's volume is attached to another server, which hkctl does not take it away from, or is in another location.",
		Fix:   "Unmount it there, run `hcloud volume detach ID`, and apply again."})
)
