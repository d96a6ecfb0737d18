package rules

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

var quantityForm = regexp.MustCompile(`^\d{1,15}(\.\d{1,9})?([A-Za-z]{0,2}|e\d)$`)

// parseQuantity looks at the form first, since a huge exponent would keep the parser busy.
func parseQuantity(text string) (amount float64, ok bool) {
	if !quantityForm.MatchString(text) {
		return 0, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity.AsApproximateFloat64(), err == nil
}

// items splits the value of a flag that holds several.
func items(value string) []string {
	var all []string
	for item := range strings.SplitSeq(value, ",") {
		if item = strings.TrimSpace(item); item != "" {
			all = append(all, item)
		}
	}
	return all
}

func (c *checker) reservation(at string, r spec.Reservation) {
	for _, part := range [][2]string{{"cpu", r.CPU}, {"memory", r.Memory}, {"ephemeral_storage", r.EphemeralStorage}} {
		if part[1] != "" {
			c.reservedAmount(at+"."+part[0], part[0], part[1])
		}
	}
}

func (c *checker) reservedList(at, flag, value string) {
	for _, item := range items(value) {
		name, amount, _ := strings.Cut(item, "=")
		if name = strings.TrimSpace(name); !slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "pid"}, name) || strings.Contains(amount, "=") {
			c.report(finding.FileValue, at, "%s: the kubelet cannot read %s", flag, quote(item)).
				fix("Write ", flag, "=cpu=250m,memory=300Mi, with one amount for each of cpu, memory, ephemeral-storage and pid.")
			return
		}
		c.reservedAmount(at, name, strings.TrimSpace(amount))
	}
}

// reservedAmount also refuses an amount that is valid and has clearly lost its unit.
func (c *checker) reservedAmount(at, name, text string) {
	const mostCores = 99
	number := strings.TrimRightFunc(text, unicode.IsLetter)
	switch amount, ok := parseQuantity(text); {
	case !ok:
		c.report(finding.FileValue, at, "%s is not a Kubernetes quantity", quote(text)).fix("Give one such as 250m, 300Mi or 1Gi.")
	case name == "cpu" && amount > mostCores:
		c.report(finding.FileValue, at, "%s would reserve %.0f cores", quote(text), amount).fix("For thousandths of a core, write ", number, "m.")
	case name != "cpu" && name != "pid" && amount > 0 && amount < 1e5:
		c.report(finding.FileValue, at, "%s would reserve only %.1f bytes", quote(text), amount).fix("Write ", number, "Mi or ", number, "Gi.")
	}
}

func (c *checker) thresholds(at, flag, value string) {
	signals := strings.Fields(`memory.available allocatableMemory.available nodefs.available nodefs.inodesFree imagefs.available imagefs.inodesFree
		containerfs.available containerfs.inodesFree pid.available`)
	for _, item := range items(value) {
		signal, limit, _ := strings.Cut(item, "<")
		number, isShare := strings.CutSuffix(strings.TrimSpace(limit), "%")
		if amount, ok := parseQuantity(number); !ok || isShare && amount > 100 || !slices.Contains(signals, strings.TrimSpace(signal)) {
			c.report(finding.FileValue, at, "%s: the kubelet cannot read %s", flag, quote(item)).fix("Write ", flag, "=memory.available<200Mi,nodefs.available<10%.")
			return
		}
	}
}

// Reserved is what a kubelet keeps from pods. Memory and Disk are in bytes.
type Reserved struct{ MilliCPU, Memory, Disk float64 }

// ReservedBy adds up the reservations and the hard eviction thresholds that are amounts.
func ReservedBy(flags map[string]KubeletFlag) (r Reserved) {
	for _, item := range items(flags["kube-reserved"].Value + "," + flags["system-reserved"].Value + "," + flags["eviction-hard"].Value) {
		name, text, _ := strings.Cut(strings.Replace(item, "<", "=", 1), "=")
		switch amount, _ := parseQuantity(strings.TrimSpace(text)); strings.TrimSpace(name) {
		case "cpu":
			r.MilliCPU += math.Round(amount * 1000)
		case "memory", "memory.available":
			r.Memory += amount
		case "ephemeral-storage", "nodefs.available":
			r.Disk += amount
		}
	}
	return r
}
