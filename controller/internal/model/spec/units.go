package spec

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Duration is a length of time, written as 90s, 10m, 1h30m, 1d12h or 1w.
type Duration time.Duration

const day = 24 * time.Hour

// Std is the duration as the standard library's type.
func (d Duration) Std() time.Duration { return time.Duration(d) }

// String is the shortest usual spelling.
func (d Duration) String() string {
	if d > 0 && d.Std()%day == 0 {
		return fmt.Sprintf("%dd", int64(d.Std()/day))
	}
	text := d.Std().String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

var durationPart = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([A-Za-z]+) ?`)

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		parsed = sumOfParts(string(text))
	}
	if parsed <= 0 {
		return errors.New("want a length of time above zero with its unit, such as 90s, 10m, 1d12h or 1w")
	}
	*d = Duration(parsed)
	return nil
}

// sumOfParts reads 1d12h or "2 weeks". It gives 0 for anything else.
func sumOfParts(text string) time.Duration {
	var total time.Duration
	for text != "" {
		part := durationPart.FindStringSubmatch(text)
		if part == nil {
			return 0
		}
		n, _ := strconv.ParseFloat(part[1], 64) // Too many digits give infinity.
		unit := timeUnit(part[2])
		if unit == 0 || float64(total)+n*float64(unit) > float64(100_000*day) {
			return 0
		}
		total, text = total+time.Duration(math.Round(n*float64(unit))), text[len(part[0]):]
	}
	return total
}

func timeUnit(name string) time.Duration {
	if name == "M" { // Some tools mean months by it.
		return 0
	}
	switch strings.ToLower(name) {
	case "s", "sec", "secs", "second", "seconds":
		return time.Second
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour
	case "d", "day", "days":
		return day
	case "w", "week", "weeks":
		return 7 * day
	default:
		return 0
	}
}

// Size is a number of bytes, written as 512M or 2G. G, GB and Gi all mean 2^30
// bytes, as they do at Hetzner and to the swap tools, and so does a bare number.
type Size int64

// Units of Size.
const (
	MiB Size = 1 << 20
	GiB Size = 1 << 30
	TiB Size = 1 << 40
	// NoSize is a written 0, with which a pool overrides the cluster's size.
	NoSize Size = -1
)

// GB is the size in Hetzner's gigabytes.
func (s Size) GB() int { return int(s / GiB) }

// String is the size in its largest whole unit.
func (s Size) String() string {
	switch {
	case s <= 0:
		return "0"
	case s%GiB == 0:
		return fmt.Sprintf("%dG", s.GB())
	default:
		return fmt.Sprintf("%dM", int64(s/MiB))
	}
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	lower := strings.ToLower(string(text))
	number := strings.TrimRight(lower, "mgtib ")
	unit := map[string]Size{
		"m": MiB, "mb": MiB, "mi": MiB, "mib": MiB,
		"g": GiB, "gb": GiB, "gi": GiB, "gib": GiB, "": GiB,
		"t": TiB, "tb": TiB, "ti": TiB, "tib": TiB,
	}[strings.TrimSpace(lower[len(number):])]
	n, err := strconv.ParseFloat(number, 64)
	if inRange := n >= 0 && n*float64(unit) <= float64(1024*TiB); err != nil || unit == 0 || !inRange {
		return errors.New("want a size such as 512M, 2G or 1T")
	}
	*s = Size(math.Ceil(n*float64(unit/MiB))) * MiB
	if *s == 0 {
		*s = NoSize
	}
	return nil
}

// FileMode is a file's permission bits, written in octal.
type FileMode uint32

// MarshalText implements encoding.TextMarshaler.
func (m FileMode) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%04o", uint32(m)), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *FileMode) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0o"), 8, 9)
	if err != nil || n == 0 {
		return errors.New("want permissions in octal, from 0001 to 0777, such as 0644")
	}
	*m = FileMode(n)
	return nil
}

// TimeOfDay is the minutes since midnight, written as HH:MM.
type TimeOfDay int

// String is the time as HH:MM.
func (t TimeOfDay) String() string { return fmt.Sprintf("%02d:%02d", int(t)/60, int(t)%60) }

// MarshalText implements encoding.TextMarshaler.
func (t TimeOfDay) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (t *TimeOfDay) UnmarshalText(text []byte) error {
	clock := strings.ReplaceAll(strings.ToLower(string(text)), " ", "")
	if clock == "24:00" {
		clock = "00:00"
	}
	for _, layout := range []string{"15:04", "15:04:00", "3:04pm", "3pm"} {
		if parsed, err := time.Parse(layout, clock); err == nil {
			*t = TimeOfDay(parsed.Hour()*60 + parsed.Minute())
			return nil
		}
	}
	return errors.New("want a time from 00:00 to 23:59")
}
