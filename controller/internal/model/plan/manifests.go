package plan

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

const kindManifest = "manifest"

func (p *planner) manifests(old []spec.Manifest) {
	named := func(list []spec.Manifest, name string) int {
		return slices.IndexFunc(list, func(m spec.Manifest) bool { return m.Name == name })
	}
	for _, wanted := range p.wanted.Manifests {
		i := named(old, wanted.Name)
		if i < 0 {
			lines, _ := p.objectDiff("", wanted.Content)
			p.add(create, kindManifest, wanted.Name, "install").Lines = p.bounded(lines)
			continue
		}
		// For a viewer, even this shortcut would compare secrets.
		if !p.Viewer && old[i].Content == wanted.Content {
			continue
		}
		switch lines, secretChanged := p.objectDiff(old[i].Content, wanted.Content); {
		case p.Viewer && len(lines) > 0:
			p.add(live, kindManifest, wanted.Name, "update").Lines = []string{"A viewer may not read the running text, so gets no diff."}
		case len(lines) > 0:
			p.add(live, kindManifest, wanted.Name, "%s", withSecretNote("update", secretChanged)).Lines = p.bounded(lines)
		}
	}
	for _, gone := range old {
		if named(p.wanted.Manifests, gone.Name) >= 0 {
			continue
		}
		if change := p.add(remove, kindManifest, gone.Name, "delete its objects"); !p.Viewer {
			lines, _ := p.objectDiff(gone.Content, "")
			change.Lines = p.bounded(lines)
		}
	}
}

// objectDiff compares two manifests object by object, so that order, layout and comments do not count.
// An object that goes gets one line.
func (p *planner) objectDiff(before, after string) (lines []string, secretChanged bool) {
	old, wanted := objectsIn(before), objectsIn(after)
	for _, title := range slices.Sorted(maps.Keys(old)) {
		if wanted[title] == nil {
			lines = append(lines, "- "+title)
		}
	}
	for _, title := range slices.Sorted(maps.Keys(wanted)) {
		pair := p.mask(side{old[title], old[title]}, side{wanted[title], wanted[title]})
		if diff := pair.diff(); len(diff) > 0 {
			lines = append(append(lines, "@@ "+title), diff...)
		}
		secretChanged = secretChanged || pair.secretChanged
	}
	return lines, secretChanged
}

// objectsIn returns a manifest's objects by kind and name. It was checked when the file was read.
func objectsIn(manifest string) map[string]any {
	documents, _ := yamldoc.ParseAll([]byte(manifest))
	text := func(n *yamldoc.Node) string {
		if n == nil {
			return ""
		}
		return n.Text
	}
	objects := map[string]any{}
	repeats := map[string]int{}
	for _, document := range documents {
		metadata := document.Get("metadata")
		title := strings.TrimSpace(text(document.Get("kind")) + " " + strings.TrimPrefix(text(metadata.Get("namespace"))+"/"+text(metadata.Get("name")), "/"))
		if repeats[title]++; repeats[title] > 1 { // Lists have no name.
			title += " #" + strconv.Itoa(repeats[title])
		}
		objects[title] = treeOf(document.JSON())
	}
	return objects
}
