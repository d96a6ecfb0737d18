package memhost

import (
	"path"
	"slices"
	"strings"
)

// SELinuxStore has a file for each installed policy module, with its source.
const SELinuxStore = "/etc/selinux/modules"

// builtin stands in for the system's own tools, as far as the agent can tell.
func (m *Machine) builtin(name string, args []string) (output string, status int, known bool) {
	last := ""
	if len(args) > 0 {
		last = args[len(args)-1]
	}
	if m.policyLocked && (name == "semodule" || name == "setsebool") {
		return "libsemanage.semanage_get_lock: Could not get direct transaction lock at /var/lib/selinux/targeted/semanage.trans.LOCK.\n", 1, true
	}
	switch name {
	case "true", "sh", "chattr", "fallocate", "mkswap", "dpkg", "transactional-update":
	case "apt-get":
		m.apt(args)
	case "semodule":
		const store = SELinuxStore
		switch args[0] {
		case "--install":
			var source []byte
			if file, err := m.follow(last); err == nil {
				source = file.data
			}
			m.put(store+"/"+strings.TrimSuffix(path.Base(last), path.Ext(last)), source, 0o600)
		case "--remove":
			m.removeTree(store + "/" + last)
		default:
			output = strings.Join(m.children(store), "\n")
		}
	case "setsebool":
		m.booleans[args[len(args)-2]] = last
		m.showBooleans()
	case "checkmodule", "semodule_package":
		m.put(args[slices.Index(args, "-o")+1], []byte("compiled"), 0o600)
	case "false":
		status = 1
	case "echo":
		output = strings.Join(args, " ") + "\n"
	case "modprobe":
		output, status = m.modprobe(args)
	case "zramctl":
		if args[0] == "--find" {
			output = "/dev/zram0\n"
		}
	case "swapon":
		m.addLine("/proc/swaps", last+"\tfile\t0\t0\t-2")
	case "swapoff":
		m.removeLines("/proc/swaps", last+"\t")
	case "blkid", "mkfs.ext4", "mkfs.xfs", "mount", "umount", "resize2fs", "xfs_growfs":
		output, status = m.volumeTool(name, args)
	default:
		return "", 0, false
	}
	return output, status, true
}

func (m *Machine) addLine(name, line string) {
	var data []byte
	if node := m.files[name]; node != nil {
		data = node.data
	}
	m.put(name, slices.Concat(data, []byte(line+"\n")), 0o444)
}

func (m *Machine) removeLines(name, holding string) {
	var kept []byte
	for line := range strings.Lines(string(m.files[name].data)) {
		if !strings.Contains(line, holding) {
			kept = append(kept, line...)
		}
	}
	m.put(name, kept, 0o444)
}
