package watch

import (
	"regexp"
	"slices"
	"strings"
)

// shown is a line of a plan, or of the list that destroy prints.
type shown struct{ words []string }

var (
	terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|\r`)
	planHeading   = regexp.MustCompile(`^(Plan for cluster|Destroying cluster) `)
)

// readPlans returns the lines of each plan in a run's output. Progress and receipts come too late to approve anything.
func readPlans(printed string) (lines []shown) {
	inPlan := false
	for line := range strings.Lines(terminalCodes.ReplaceAllString(printed, "")) {
		if !strings.HasPrefix(line, " ") {
			inPlan = planHeading.MatchString(line)
		} else if words := strings.Fields(line); inPlan && len(words) > 1 {
			lines = append(lines, shown{words})
		}
	}
	return lines
}

// names reports whether a line of destroy's list is about a resource.
func (s shown) names(h *history) bool {
	return s.words[0] == word(h.kind) && slices.ContainsFunc(h.names, func(name string) bool {
		return strings.HasPrefix(strings.Join(s.words[1:], " ")+" ", name+" ")
	})
}

// is reports whether a line of a plan shows a loss. The history is that of its resource at Hetzner, or nil.
func (s shown) is(l Loss, h *history) bool {
	// The first release printed no IDs.
	return h != nil && string(l.Kind) == word(h.kind) && (s.words[0] == "delete" || s.words[0] == "replace") && shown{s.words[1:]}.names(h)
}
