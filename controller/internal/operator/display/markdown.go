package display

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	// maxMarkdown fits a comment on GitHub, which takes 65,536 characters.
	maxMarkdown = 60_000
	// maxMarkdownFindings leaves most of that to the changes.
	maxMarkdownFindings = 10_000
	maxCodeSpan         = 1000
)

// ticks returns a run of backticks, at least so long, that the text does not have.
func ticks(text string, least int) string {
	run := strings.Repeat("`", least)
	for strings.Contains(text, run) {
		run += "`"
	}
	return run
}

// code keeps a text from being read as Markdown, HTML, a link or a mention.
func code(text string) string {
	if text = Safe(text); text == "" {
		return ""
	} else if len(text) > maxCodeSpan {
		text = strings.ToValidUTF8(text[:maxCodeSpan], "") + "..."
	}
	if run := ticks(text, 1); len(run) > 1 {
		return run + " " + text + " " + run
	}
	return "`" + text + "`"
}

// codeBlock is indented to stay within a list's item.
func codeBlock(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	text := strings.Join(each(lines, Safe), "\n  ")
	fence := ticks(text, 3)
	return "  " + fence + "diff\n  " + text + "\n  " + fence + "\n"
}

func markdownOf(change *hkctlv1.Change) string {
	parts := []string{"-", "**" + Word(change.GetDisruption()) + "**", code(change.GetKind() + " " + change.GetName()), code(detailOf(change))}
	if change.GetDestructive() {
		parts = append(parts, "**loss**", code(strings.TrimSpace(lossKind(change.GetLoss())+" "+change.GetLoss().GetId())))
	}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), " ") + "\n"
}

// fitting returns the first items that fit the room together.
func fitting(items []string, room int) []string {
	for i, item := range items {
		if room -= len(item); room < 0 {
			return items[:i]
		}
	}
	return items
}

func markdownFindings(findings []*hkctlv1.Finding) string {
	items := fitting(each(findings, func(f *hkctlv1.Finding) string {
		item := "- **" + Word(f.GetSeverity()) + "** " + code(strings.TrimPrefix(placeOf(f)+": ", ": ")+f.GetMessage()+" ["+f.GetCode()+"]")
		if f.GetFix() != "" {
			item += " Fix: " + code(f.GetFix())
		}
		return item + "\n"
	}), maxMarkdownFindings)
	if left := len(findings) - len(items); left > 0 {
		items = append(items, fmt.Sprintf("- and %d more\n", left))
	}
	return strings.Join(items, "")
}

// MarkdownFailure prints why there is no plan.
func (p *Printer) MarkdownFailure(findings []*hkctlv1.Finding) {
	p.write("### The plan failed\n\n" + markdownFindings(findings))
}

// MarkdownPlan prints a plan as a comment for a pull request. Losses come first,
// and diffs are left out before changes are.
func (p *Printer) MarkdownPlan(cluster string, plan *hkctlv1.Plan) {
	var losses, others []*hkctlv1.Change
	for _, change := range plan.GetChanges() {
		if change.GetDestructive() {
			losses = append(losses, change)
		} else {
			others = append(others, change)
		}
	}
	changes := slices.Concat(losses, others)
	head := "### Plan for cluster " + code(cluster) + ": " + cmp.Or(summaryOf(changes), "no changes") + "\n\n"
	if len(losses) > 0 {
		head += "**" + Count(len(losses), "change") + " cannot be undone.** The apply needs `--allow-delete`.\n\n"
	}
	tail := ""
	if cost := plan.GetCost(); cost.GetCurrency() != "" {
		tail = "\nMonthly cost without VAT: " + Safe(costText(cost)) + "\n"
	}
	if len(plan.GetFindings()) > 0 {
		tail += "\n" + markdownFindings(plan.GetFindings())
	}
	room := maxMarkdown - len(head) - len(tail)
	items := fitting(each(changes, markdownOf), room)
	room -= len(strings.Join(items, ""))
	omitted := 0
	for i := range items {
		if block := codeBlock(changes[i].GetLines()); len(block) <= room {
			items[i], room = items[i]+block, room-len(block)
		} else {
			omitted++
		}
	}
	if left := len(changes) - len(items); left+omitted > 0 {
		items = append(items, fmt.Sprintf("\nFor lack of room, this leaves out %s and %s. `hkctl plan` shows them.\n", Count(left, "change"), Count(omitted, "diff")))
	}
	p.write(head + strings.Join(items, "") + tail)
}
