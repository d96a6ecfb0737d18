package converge

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/proto/layout"
)

// multipathItems make a running multipathd read those of the files that are its settings.
func (e *Engine) multipathItems(files []*item) []*item {
	files = slices.DeleteFunc(slices.Clone(files), func(file *item) bool { return !layout.Within(file.path, "/etc/multipath") })
	if len(files) == 0 {
		return nil
	}
	var parts []string
	for _, file := range files {
		parts = append(parts, file.path, file.want)
	}
	it := &item{key: keyOf(kindReload, "multipathd"), subject: "multipathd", want: fingerprint(parts...)}
	it.inspect = func(ctx context.Context) (*drift, error) {
		if e.matched(it) {
			return nil, nil
		}
		if slices.ContainsFunc(files, func(file *item) bool { return !e.settled(file.key) }) {
			return nil, errBlocked
		}
		unit, err := e.Host.Systemd.Unit(ctx, "multipathd.service")
		if err != nil || unit.ActiveState != "active" {
			return nil, err
		}
		return &drift{activity: "reloading multipathd", fix: func(ctx context.Context) error {
			return e.command(ctx, "multipathd", "reconfigure")
		}}, nil
	}
	return []*item{it}
}
