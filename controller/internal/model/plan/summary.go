package plan

import (
	"fmt"
	"slices"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// summaryBytes keeps the history, which every write of the record carries, small.
const summaryBytes = 200

// Summary names in one line what a plan changes, losses first. It has no values, so no secret.
func Summary(plan *hkctlv1.Plan) string {
	var losses, others []string
	for _, change := range plan.GetChanges() {
		item := change.GetKind() + " " + change.GetName()
		if change.GetKind() == kindSetting {
			item = change.GetName()
		}
		verb := "change"
		if change.GetDisruption() != live {
			verb = strings.ToLower(strings.TrimPrefix(change.GetDisruption().String(), "DISRUPTION_"))
		}
		if change.GetDestructive() {
			losses = append(losses, verb+" "+item)
		} else {
			others = append(others, verb+" "+item)
		}
	}
	items := slices.Compact(append(losses, others...))
	if len(items) == 0 {
		return "the file changed, with no effect on the cluster"
	}
	summary := strings.ToValidUTF8(items[0][:min(len(items[0]), summaryBytes)], "")
	for i, item := range items[1:] {
		if len(summary)+len(item) > summaryBytes {
			return fmt.Sprintf("%s, and %d more", summary, len(items)-1-i)
		}
		summary += ", " + item
	}
	return summary
}
