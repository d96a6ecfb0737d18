package hetznerdata

import "strings"

// Wave names one first apply, or one restore onto new servers, however often it is run.
// It is the value of LabelWave on the first control plane.
type Wave string

// Dialling returns the value of LabelWave on a server that is ordered beside the first, whose address its user data has.
func (w Wave) Dialling(address string) string { return string(w) + "-" + address }

// StateLabel is the label, on the cluster's SSH key, that holds the WaveState.
func (w Wave) StateLabel() string { return LabelWave + "-" + string(w) }

// WaveOf returns the wave in which a server was ordered beside a first control plane, or "".
func WaveOf(server *Server) Wave {
	if wave, _, beside := strings.Cut(server.Labels[LabelWave], "-"); beside {
		return Wave(wave)
	}
	return ""
}

// WaveState is kept at Hetzner, since any copy of the credentials may be out of date. It never goes back.
type WaveState string

const (
	// WaveUnknown is the state of a wave that has not begun, or whose label is lost.
	WaveUnknown WaveState = ""
	// WaveOpen means that no controller has been claimed, so the wave's servers hold nothing.
	WaveOpen WaveState = "open"
	// WaveClosed is set just before the claim.
	WaveClosed WaveState = "closed"
)
