package display

import (
	"strings"
	"testing"

	"github.com/hkctl/hkctl/controller/internal/model/loss"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestPlanNamesEachLossAndWhatItHolds(t *testing.T) {
	plan := &hkctlv1.Plan{Changes: []*hkctlv1.Change{{
		Disruption: hkctlv1.Disruption_DISRUPTION_DELETE, Kind: "address", Name: "a", Detail: "gone",
		Destructive: true, Loss: loss.FloatingIP(7), Lines: []string{"holds \x1b[2J\nthis"},
	}}}
	var out strings.Builder
	NewPrinter(&out, false).Plan("c", plan)
	want := "Plan for cluster c: 1 delete\n  delete  address  a  gone  [loss: floating-ip 7]\n      holds \\x1b[2J\\nthis\n"
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
	if got := PlanOf(plan).Changes[0]; got.Loss != "floating-ip" || got.ID != "7" || len(got.Lines) != 1 {
		t.Errorf("as JSON: %+v", got)
	}
}

func TestMarkdownKeepsTextInCodeAndFitsAComment(t *testing.T) {
	plan := new(hkctlv1.Plan)
	for range 5000 {
		plan.Changes = append(plan.Changes, &hkctlv1.Change{Kind: "setting", Name: "a`\n# b", Detail: "<b>@all", Lines: []string{"```", strings.Repeat("x", 300)}})
	}
	plan.Changes = append(plan.Changes, &hkctlv1.Change{Kind: "server", Name: "last", Destructive: true, Loss: loss.Server(7), Lines: []string{"```"}})
	var out strings.Builder
	NewPrinter(&out, false).MarkdownPlan("c", plan)
	for _, want := range []string{"`server last` **loss** `server 7`\n", "`` setting a`\\n# b `` `<b>@all`\n", "For lack of room"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("%q is missing from %.600s", want, &out)
		}
	}
	if out.Len() > 65_536 {
		t.Errorf("it has %d bytes", out.Len())
	}
	if got := codeBlock([]string{"```"}); got != "  ````diff\n  ```\n  ````\n" {
		t.Errorf("a line can end its block: %q", got)
	}
}
