package calls

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/agent/internal/disk"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

const backupExtension = ".tar.gz.age"

var backupName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

func backupPath(name string) (string, error) {
	if !backupName.MatchString(name) {
		return "", fmt.Errorf("%q is not the name of a backup", name)
	}
	return path.Join(layout.KeptBackupsDir, name+backupExtension), nil
}

func (s Server) keptBackups() (kept []*pb.Backup, err error) {
	files, err := s.Host.Files.List(layout.KeptBackupsDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		name, isBackup := strings.CutSuffix(file, backupExtension)
		if info, err := s.Host.Files.Stat(path.Join(layout.KeptBackupsDir, file)); err == nil && isBackup && backupName.MatchString(name) {
			kept = append(kept, &pb.Backup{Name: name, Size: info.Size})
		}
	}
	return kept, nil
}

// keepBackups drops a backup only once the wanted ones are on the disk.
func (s Server) keepBackups(ctx context.Context, wanted []*pb.Backup) error {
	files := disk.Of(s.Host)
	for _, backup := range wanted {
		file, err := backupPath(backup.GetName())
		if err != nil {
			return err
		}
		if info, err := files.Stat(file); err == nil && info.Size == backup.GetSize() {
			continue
		}
		download := func(w io.Writer) error { return s.Download(ctx, backup.GetSha256(), w) }
		if err := files.Install(ctx, file, 0o600, disk.Checked(download, backup.GetSha256(), backup.GetName())); err != nil {
			return err
		}
	}
	kept, err := s.keptBackups()
	for _, backup := range kept {
		if !slices.ContainsFunc(wanted, func(b *pb.Backup) bool { return b.GetName() == backup.GetName() }) {
			err = errors.Join(err, files.Delete(path.Join(layout.KeptBackupsDir, backup.GetName()+backupExtension)))
		}
	}
	return err
}

func (s Server) listBackups(a *answer) error {
	kept, err := s.keptBackups()
	if err != nil {
		return err
	}
	return a.send(&pb.AnswerRequest{KeptBackups: kept})
}

func (s Server) readBackup(a *answer, name string) error {
	file, err := backupPath(name)
	if err != nil {
		return err
	}
	return disk.Of(s.Host).Copy(file)(chunkWriter{a})
}

type chunkWriter struct{ *answer }

func (w chunkWriter) Write(data []byte) (int, error) {
	const largest = 256 << 10
	for chunk := range slices.Chunk(data, largest) {
		if err := w.send(&pb.AnswerRequest{Chunk: slices.Clone(chunk)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}
