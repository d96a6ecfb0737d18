package systemd

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseCgroups(t *testing.T) {
	for name, c := range map[string]struct {
		mounts, own string
		want        cgroup
	}{
		"v1 keeps the caller's limits": {
			mounts: "tmpfs /sys/fs/cgroup tmpfs ro 0 0\ncgroup /sys/fs/cgroup/cpuset cgroup rw,cpuset 0 0\n" +
				"cgroup /sys/fs/cgroup/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0\ncgroup /sys/fs/cgroup/systemd cgroup rw,name=systemd 0 0\n" +
				"cgroup2 /sys/fs/cgroup/unified cgroup2 rw 0 0\ncgroup /mnt/memory cgroup rw,memory 0 0\n",
			own: "4:memory:/\n3:cpu,cpuacct:/ci/job\n1:name=systemd:/user.slice\n0::/user.slice\n",
			want: cgroup{
				{"/sys/fs/cgroup/cpu,cpuacct", "cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/ci/job"},
				{"/sys/fs/cgroup/systemd", "name=systemd", "/sys/fs/cgroup/systemd/user.slice"},
				{"/sys/fs/cgroup/unified", "", "/sys/fs/cgroup/unified/user.slice"},
			},
		},
		"v2 uses the root": {
			mounts: "cgroup2 /sys/fs/cgroup cgroup2 rw,nsdelegate 0 0\n",
			own:    "0::/user.slice/session-1.scope\n",
			want:   cgroup{{"/sys/fs/cgroup", "", "/sys/fs/cgroup"}},
		},
	} {
		if diff := cmp.Diff(c.want, parseCgroups(c.mounts, c.own)); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}
