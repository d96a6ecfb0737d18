package watch

import (
	"regexp"
	"slices"
	"strings"
)

// shown is a line of a plan, or of the list that destroy prints.
type shown struct {
	words []string
	// loss is the kind and the ID with which the line ends, if it does.
	loss string
	// unnamed is set for a loss of which an older controller gave no ID.
	unnamed bool
}

var (
	terminalCodes = regexp.MustCompile(`\x1b\[[0-9;?]*[A-Za-z]|\r`)
	planHeading   = regexp.MustCompile(`^(Plan for cluster|Destroying cluster) `)
	lossMark      = regexp.MustCompile(`\[loss(?:: (.+))?\]\s*$`)
)

// readPlans returns the lines of each plan in a run's output. Progress and receipts come too late to approve anything.
func readPlans(printed string) (lines []shown) {
	inPlan := false
	for line := range strings.Lines(terminalCodes.ReplaceAllString(printed, "")) {
		if !strings.HasPrefix(line, " ") {
			inPlan = planHeading.MatchString(line)
		} else if words := strings.Fields(line); inPlan && len(words) > 1 && !strings.HasPrefix(line, "   ") { // Deeper lines quote the user's text.
			s := shown{words: words}
			if mark := lossMark.FindStringSubmatch(line); mark != nil {
				s.loss, s.unnamed = mark[1], mark[1] == ""
			}
			lines = append(lines, s)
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

// is reports whether a line of a plan shows a loss by its ID.
func (s shown) is(l Loss) bool {
	if l.Kind == Object || l.Kind == BoundVolume {
		return s.loss == "object "+l.ID || l.object.Release != "" && s.loss == "release "+l.object.Release
	}
	return s.loss == string(l.Kind)+" "+l.ID
}

// deletes reports whether a line of a plan deletes a resource, going by its name.
func (s shown) deletes(h *history) bool {
	return (s.words[0] == "delete" || s.words[0] == "replace") && len(s.words) > 2 && shown{words: s.words[1:]}.names(h)
}
