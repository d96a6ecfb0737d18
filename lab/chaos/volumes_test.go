package chaos

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/machine"
)

const (
	volumeMount = "/var/data"
	markerFile  = "/marker"
)

// fillVolumes writes a file on every volume that a worker has mounted, as its pods would.
func (r *run) fillVolumes() {
	for _, server := range r.ourServers() {
		host := r.Sim().Host(server.ID)
		for _, volume := range server.Volumes {
			if host == nil || !host.Running() || host.DiskFull() || !r.hasMounted(server, volume) || slices.Contains(r.filled, volume) {
				continue
			}
			// The machine may lose its power between the look and the write.
			if host.WriteFile(volumeMount+markerFile, marker(volume), 0o600); r.Sim().ReadVolume(volume, markerFile) != nil {
				r.filled = append(r.filled, volume)
				r.note("filled volume %d on %s", volume.ID, server.Name)
			} else {
				host.RemoveAll(volumeMount + markerFile)
			}
		}
	}
}

func marker(volume machine.Volume) []byte { return fmt.Append(nil, "the rows of ", volume.ID) }

func (r *run) hasMounted(server machine.Server, volume machine.Volume) bool {
	host := r.Sim().Host(server.ID)
	if host == nil {
		return false
	}
	mounts, _ := host.ReadFile("/proc/self/mounts") // A machine that never booted has mounted nothing.
	return strings.Contains(string(mounts), volume.Device+" "+volumeMount+" ")
}

// checkVolumes holds that every file that was written is still there, on a worker or in a warning.
func (r *run) checkVolumes(s schedule) {
	r.fillVolumes()
	most := 0
	for _, round := range s.rounds {
		most = max(most, round.file.workers, round.rival.workers)
	}
	if len(r.filled) > most {
		r.breach(destroyLeavesNothing, "a pool of at most %d has had %d volumes in use, so a worker got an empty one in place of a kept one", most, len(r.filled))
	}
	inUse := map[int64]bool{}
	for _, server := range r.ourServers() {
		for _, volume := range server.Volumes {
			inUse[volume.ID] = r.hasMounted(server, volume)
		}
		if f := s.rounds[0].file; strings.Contains(server.Name, "-general-") && f.volumes && (len(server.Volumes) != 1 || (len(server.FloatingIPs) == 1) != f.floatingIPs()) {
			r.breach(converges, "%s has the volumes %v and the floating IPs %v", server.Name, server.Volumes, server.FloatingIPs)
		}
	}
	warning, _ := r.hkctl("status").Find("volume-unused")
	for _, volume := range r.filled {
		if got := r.Sim().ReadVolume(volume, markerFile); string(got) != string(marker(volume)) {
			r.breach(deletionNeedsLeave, "volume %d has lost its file: it holds %q", volume.ID, got)
		}
	}
	volumes, err := r.API.Client().Volume.All(r.t.Context())
	if err != nil {
		r.t.Error(err)
	}
	for _, volume := range volumes {
		if reported := strings.Contains(fmt.Sprint(warning), fmt.Sprintf("(%d)", volume.ID)); !r.isForeign(volume.ID) && reported == inUse[volume.ID] {
			r.breach(destroyLeavesNothing, "volume %d is in use: %t, and the warning is %+v", volume.ID, inUse[volume.ID], warning)
		}
	}
}
