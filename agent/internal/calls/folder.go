package calls

import (
	"slices"

	"github.com/hkctl/hkctl/agent/internal/disk"
	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

// folder says what a volume would hide if it were mounted on a folder.
func (s Server) folder(a *answer, query *pb.FolderQuery) error {
	files := disk.Of(s.Host)
	hidden, err := files.FilesIn(query.GetPath(), func(name string) bool { return slices.Contains(query.GetSkip(), name) })
	if err != nil {
		return err
	}
	for _, mount := range files.Mounts() {
		skipped := slices.ContainsFunc(query.GetSkip(), func(dir string) bool { return layout.Within(mount.Dir, dir) })
		if len(hidden) == 0 && !skipped && !query.GetFilesOnly() && layout.Within(mount.Dir, query.GetPath()) {
			hidden = append(hidden, "the file system mounted on "+mount.Dir)
		}
	}
	content := &pb.FolderContent{}
	for _, name := range hidden {
		content.Samples = append(content.Samples, fault.Text(name))
	}
	return a.send(&pb.AnswerRequest{Folder: content})
}
