package plan

import (
	"fmt"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"go.yaml.in/yaml/v4"
)

// These keep a plan readable, and within one message.
const (
	maxLinesOfChange = 200
	maxLinesOfPlan   = 3000
	maxLineBytes     = 300
)

// yamlOf is empty for a tree with nothing in it.
func yamlOf(tree any) string {
	if fields, isMap := tree.(map[string]any); tree == nil || isMap && len(fields) == 0 {
		return ""
	}
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(tree); err != nil {
		panic(fmt.Sprintf("plan: %v", err)) // A tree has only the types of JSON.
	}
	return text.String()
}

// diffOf returns the lines of a unified diff, without file names or line numbers, which match no file of the user's.
func diffOf(before, after string) []string {
	var lines []string
	for i, line := range strings.Split(udiff.Unified("", "", before, after), "\n") {
		switch {
		case i < 3 || line == "":
		case strings.HasPrefix(line, "@@"):
			lines = append(lines, "  ...")
		default:
			lines = append(lines, line[:1]+" "+line[1:])
		}
	}
	return lines
}

func (m masked) diff() []string { return diffOf(yamlOf(m.before), yamlOf(m.after)) }

// bounded returns as much of a diff as the plan has room for.
func (p *planner) bounded(lines []string) []string {
	room := min(len(lines), maxLinesOfChange, maxLinesOfPlan-p.diffLines)
	p.diffLines += room
	var kept []string
	for _, line := range lines[:room] {
		if len(line) > maxLineBytes {
			line = strings.ToValidUTF8(line[:maxLineBytes], "") + "..."
		}
		kept = append(kept, line)
	}
	if room < len(lines) {
		kept = append(kept, fmt.Sprintf("  ... and %d more lines", len(lines)-room))
	}
	return kept
}
