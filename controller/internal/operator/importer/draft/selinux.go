package draft

import "github.com/hkctl/hkctl/controller/internal/model/finding"

// NoteStricterSELinux says what pods may lose, if any pool will enforce SELinux. It comes after the pools.
func (d *Draft) NoteStricterSELinux(because string) {
	for _, p := range d.PoolsByPath() {
		if !d.OSOf(*p).Stock() && d.NodeSettings(*p).SELinux.Enabled.On() {
			d.In.Note(finding.ImportChoose, "%s: here an unprivileged pod cannot read logs from the host's /var/log, or write to a hostPath in /var/lib, /etc or /opt", because).
				Fix = "Give such pods, log collectors among them, the type spc_t in `securityContext.seLinuxOptions`, or allow what they need in `node.selinux.modules`."
			return
		}
	}
}
