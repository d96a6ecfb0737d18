package disk

import "strings"

// Mount is a mounted file system.
type Mount struct{ Source, Dir, Filesystem string }

// Mounts lists what is mounted, oldest first.
func (d Disk) Mounts() []Mount {
	table, _ := d.Read("/proc/self/mounts")
	unescape := strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
	var mounts []Mount
	for line := range strings.Lines(string(table)) {
		if fields := strings.SplitN(line, " ", 4); len(fields) == 4 {
			mounts = append(mounts, Mount{Source: fields[0], Dir: unescape.Replace(fields[1]), Filesystem: fields[2]})
		}
	}
	return mounts
}
