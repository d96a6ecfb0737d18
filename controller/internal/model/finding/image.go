package finding

// What goes wrong in building a snapshot.
var (
	PackerMissing = define(Kind{Code: "packer-missing", Area: AreaCommand, Blocking: true,
		Cause: "Snapshots are built with Packer, which is not on the PATH.",
		Fix:   "Install Packer 1.9 or later, or set HKCTL_PACKER to it. Or set `os: debian-13`, which needs no snapshot."})
	BuilderUnavailable = define(Kind{Code: "builder-unavailable", Area: AreaHetzner, Blocking: true,
		Cause: "No server type that could build the snapshot is in stock.",
		Fix:   "Leave out --type and --location, or try later. --arch builds one architecture alone."})
	ImageBuildFailed = define(Kind{Code: "image-build-failed", Area: AreaCommand, Blocking: true,
		Cause: "Packer failed. The evidence is the last that it printed.",
		Fix:   "Check that this machine reaches GitHub, and port 22 at Hetzner. Then run `hkctl image build` again."})
	BuilderLeftOver = define(Kind{Code: "builder-left-over", Area: AreaHetzner, Blocking: true,
		Cause: "hkctl could not make sure that the server on which a snapshot was built is gone.",
		Fix:   "If Hetzner's console shows the server, delete it there; it bills until then."})
)
