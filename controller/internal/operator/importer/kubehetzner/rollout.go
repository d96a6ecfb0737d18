package kubehetzner

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/setting"
)

func (c *converter) rollout() {
	r := &c.Rollout
	upgrades := c.In.Get("automatically_upgrade_kubernetes", "automatically_upgrade_k3s").Bool(true)
	r.FollowChannel = c.In.Get("enable_system_upgrade_controller").Bool(true) && upgrades && !strings.Contains(c.K3s.Version, "+")
	updates := c.In.Get("automatically_upgrade_os").Bool(true)
	r.OSUpdates = spec.ToggleOf(c.In.Get("enable_kured").Bool(true) && updates)
	r.Drain = draft.Off(!c.In.Get("system_upgrade_use_drain").Bool(true))

	kured, upgrade := c.In.Get("kured_options"), c.In.Get("system_upgrade_schedule_window")
	c.notify(kured)
	r.MaxUnavailable = kured.Get("concurrency").Int(0)
	if timeout := kured.Get("drain-timeout"); timeout.Word() != "0" {
		timeout.Parse(&r.DrainTimeout)
	}
	r.Window = window(kured.Get("reboot-days"), kured.Get("start-time"), kured.Get("end-time"), kured.Get("time-zone"))
	if own := window(upgrade.Get("days"), upgrade.Get("startTime"), upgrade.Get("endTime"), upgrade.Get("timeZone")); r.Window == nil {
		r.Window = own
	} else if own != nil {
		upgrade.Note(finding.ImportMended, "hkctl has one window for all unattended work, so kured's also serves in place of %s", upgrade.Path())
	}
}

func window(days, start, end, zone setting.Value) *spec.Window {
	if !days.Set() && !start.Set() && !end.Set() {
		return nil
	}
	w := &spec.Window{Start: clock(start), End: clock(end)}
	if w.Timezone = zone.Word(); w.Timezone == "Local" || w.Timezone == "UTC" { // The nodes' clocks are in UTC.
		w.Timezone = ""
	}
	week := spec.Weekday("").Choices()
	for day := range strings.FieldsFuncSeq(strings.ToLower(strings.Join(days.Words(), ",")), func(r rune) bool { return r == ',' || r == ' ' }) {
		i := slices.IndexFunc(week, func(name string) bool { return strings.HasPrefix(day, name[:2]) })
		if len(day) == 1 && day >= "0" && day <= "6" {
			i = (int(day[0]-'0') + 6) % 7 // kured counts from Sunday.
		}
		if i < 0 {
			days.Note(finding.ImportInvalid, "%s holds %s, which is not a day", days.Path(), yamldoc.Quote(day))
			continue
		}
		w.Days = append(w.Days, spec.Weekday(week[i]))
	}
	return w
}

// clock reads a time in the forms that kured takes. An absent one is midnight.
func clock(v setting.Value) spec.TimeOfDay {
	text := cmp.Or(v.Lower(), "0:00")
	for _, layout := range []string{"15:04", "15:04:05", "3:04pm", "3pm", "15"} {
		if t, err := time.Parse(layout, text); err == nil {
			return spec.TimeOfDay(t.Hour()*60 + t.Minute())
		}
	}
	v.Note(finding.ImportInvalid, "%s is %s, which is not a time of day", v.Path(), yamldoc.Quote(text))
	return 0
}
