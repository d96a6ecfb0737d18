// Package importer makes a cluster file from the configuration of kube-hetzner,
// hetzner-k3s or KubeOne. It works offline, and knows a format by its content.
package importer

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/importer/draft"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// Import reads a file or a folder, and returns a valid cluster file and the notes on it.
// If it cannot, the file is nil and the findings are the reasons.
func Import(path string, options Options) ([]byte, finding.List) {
	from, d, err := read(path, options)
	if err != nil {
		return nil, finding.Explain(err, finding.ImportUnreadable)
	}
	d.Finish()
	found := append(options.unused(from, d.Source.Variables()), d.Source.Found...)
	var file []byte
	if !found.HasError() {
		file = fmt.Appendf(nil, "# Imported from %s, for a new cluster.\n%s", from, config.Write(d.Cluster))
		found = append(found, check(d, file)...)
	}
	for _, f := range found {
		f.Message = d.Scrub(f.GetMessage())
		// These two ask nothing of the user, unless the note says otherwise.
		if usual := f.GetFix() == finding.ImportNotNeeded.Fix || f.GetFix() == finding.ImportMended.Fix; usual {
			f.Severity, f.Fix = hkctlv1.Severity_SEVERITY_INFO, ""
		}
	}
	if found.HasError() {
		return nil, slices.DeleteFunc(found, func(f *hkctlv1.Finding) bool { return f.GetSeverity() != hkctlv1.Severity_SEVERITY_ERROR })
	}
	// What the user must act on goes last, where a terminal leaves it in view.
	order := []finding.Kind{finding.ImportNotNeeded, finding.ImportMended, finding.ImportUnsupported, finding.ImportSecret, finding.ImportChoose}
	rank := func(f *hkctlv1.Finding) int {
		return slices.IndexFunc(order, func(k finding.Kind) bool { return k.Is(f) })
	}
	slices.SortStableFunc(found, func(a, b *hkctlv1.Finding) int { return cmp.Compare(uint(rank(a)), uint(rank(b))) })
	return file, found
}

// check validates the result. Its findings are about a file that the user has not seen, so they say so.
func check(d *draft.Draft, file []byte) finding.List {
	_, found := config.Parse(d.Source.File, file)
	found = slices.DeleteFunc(found, func(f *hkctlv1.Finding) bool { return finding.FileRisk.Is(f) && f.GetPath() == "k3s.version" }) // Noted already.
	for _, f := range found {
		f.Message = fmt.Sprintf("in the new cluster, at %s: %s", cmp.Or(f.GetPath(), "the top"), f.GetMessage())
		if f.Line, f.Path = 0, ""; f.GetSeverity() == hkctlv1.Severity_SEVERITY_ERROR {
			f.Fix = strings.TrimSpace("Change the source to that effect, and import again. In hkctl's terms: " + f.GetFix())
		}
	}
	return found
}
