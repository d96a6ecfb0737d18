// Package draft builds a cluster from another tool's settings. It holds what every
// format needs: mending what has one right answer, and keeping secrets out of the result.
package draft

import (
	"cmp"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

// Draft is a cluster in the making.
type Draft struct {
	*spec.Cluster
	// Source holds the settings, and collects the notes.
	Source *setting.Source
	// In is the source's root.
	In setting.Value
	// Secrets gives the name of each known secret by its value.
	Secrets map[string]string
}

// New starts a draft.
func New(source *setting.Source) *Draft {
	return &Draft{Cluster: &spec.Cluster{Version: spec.Version}, Source: source, In: source.Root(), Secrets: map[string]string{}}
}

// Finish mends what concerns the cluster as a whole, takes the secrets out, and reports the settings that were not used.
func (d *Draft) Finish() {
	if d.ControlPlaneCount() == 0 && !d.Source.Found.HasError() {
		d.In.Note(finding.ImportInvalid, "the configuration has no control plane")
	}
	if len(d.Workers) == len(d.ExternalPools()) && d.ScheduleOnControlPlanes == spec.Off {
		d.ScheduleOnControlPlanes = spec.Unset
		if d.ControlPlaneCount() > 1 {
			d.In.Note(finding.ImportMended, "there are no workers, so workloads and add-ons run on the control planes")
		}
	}
	if d.ScheduleOnControlPlanes.On() == (d.StaticWorkerCount() == 0) {
		d.ScheduleOnControlPlanes = spec.Unset
	}
	d.fitNetwork()
	d.fitExternal()
	d.fitRestrictions()
	d.fitValues()
	d.hoistShared()
	d.hideSecrets()
	d.Source.ReportUnused()
}

// Off is a switch that is off, or else left to its default.
func Off(off bool) spec.Toggle {
	if off {
		return spec.Off
	}
	return spec.Unset
}

// hoistShared moves a setting that every pool has to the cluster.
func (d *Draft) hoistShared() {
	hoistShared(d, &d.OS, func(p *spec.Pool) *spec.OS { return &p.OS })
	hoistShared(d, &d.Node.KubeReserved, func(p *spec.Pool) *spec.Reservation { return &p.Node.KubeReserved })
	hoistShared(d, &d.Node.SystemReserved, func(p *spec.Pool) *spec.Reservation { return &p.Node.SystemReserved })
	hoistShared(d, &d.Node.SELinux.Enabled, func(p *spec.Pool) *spec.Toggle { return &p.Node.SELinux.Enabled })
	hoistShared(d, &d.Node.Swap, func(p *spec.Pool) *spec.Size { return &p.Node.Swap })
}

func hoistShared[T comparable](d *Draft, shared *T, own func(*spec.Pool) *T) {
	values := map[T]bool{}
	for _, p := range d.PoolsByPath() {
		values[cmp.Or(*own(p), *shared)] = true
	}
	var unset T
	for _, p := range d.PoolsByPath() {
		if len(values) == 1 {
			*shared = cmp.Or(*own(p), *shared)
		}
		if *own(p) == *shared {
			*own(p) = unset
		}
	}
}

// S3 starts the bucket for backups.
func (d *Draft) S3(endpoint, bucket string) *spec.S3 {
	host, insecure := strings.CutPrefix(strings.TrimPrefix(endpoint, "https://"), "http://")
	d.Backup.S3 = &spec.S3{Endpoint: cmp.Or(strings.TrimRight(host, "/"), "s3.amazonaws.com"), Bucket: bucket, Insecure: insecure}
	return d.Backup.S3
}

// Put sets an entry of a map that may be nil.
func Put[M ~map[K]V, K comparable, V any](m *M, key K, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}

// Merge copies a mapping of texts into a map that may be nil.
func Merge[M ~map[string]string](m *M, v setting.Value) {
	for key, value := range v.Fields() {
		Put(m, key, value.Text())
	}
}
