package cli

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/operator/home"
)

const maxKeyFileBytes = 1 << 20

func identityFlag(cmd *cobra.Command, path *string) {
	cmd.Flags().StringVar(path, "identity", "", "a `FILE` with an age key that opens the backup, if HKCTL_HOME has none")
}

// nameOrFile tells which of the two an argument is.
func (a *app) nameOrFile(which string) (name, file string, err error) {
	if _, _, isName := archive.ParseName(which); isName {
		return which, "", nil
	}
	if info, err := os.Stat(a.path(which)); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		return "", a.path(which), nil
	}
	return "", "", refuse(finding.BackupUnknown.Errorf("%q is neither the name of a backup nor a file that holds one", which))
}

// backupKeys returns the keys of --identity, or else those beside a backup's file and under HKCTL_HOME.
func (a *app) backupKeys(identity, file string) (keys []age.Identity, err error) {
	if strings.HasPrefix(strings.TrimSpace(identity), "AGE-SECRET-KEY-") {
		return nil, finding.BackupKeyMissing.Errorf("--identity takes the path of a file; a key never goes on a command line")
	} else if identity != "" {
		return readKeys(a.path(identity))
	}
	var folders []home.BackupFolder
	if file != "" {
		folders = append(folders, home.BackupFolder(filepath.Dir(file)))
	}
	if folder, err := a.home(); err == nil {
		folders = append(folders, folder.BackupFolders("")...)
	}
	for _, folder := range folders {
		more, _ := readKeys(folder.KeyPath()) // Another cluster's is no obstacle.
		keys = append(keys, more...)
	}
	if len(keys) == 0 {
		return nil, finding.BackupKeyMissing.Errorf("there is no backup key under HKCTL_HOME, and --identity was not given")
	}
	return keys, nil
}

func readKeys(path string) ([]age.Identity, error) {
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxKeyFileBytes))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, finding.BackupKeyMissing.Errorf("there is no backup key at %s", path)
	} else if err != nil {
		return nil, finding.BackupKeyMissing.Errorf("read the backup key: %v", err)
	}
	var lines []string
	for line := range strings.Lines(plaintext.Decode(text)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	keys, err := age.ParseIdentities(strings.NewReader(strings.Join(lines, "\n")))
	if err != nil { // Its message may quote a key.
		return nil, finding.BackupKeyMissing.Errorf("%s does not hold a private age key (AGE-SECRET-KEY-1...)", path)
	}
	return keys, nil
}

func openBackup(content io.Reader, keys []age.Identity) (*archive.Reader, error) {
	opened, err := archive.Open(content, keys...)
	if errors.Is(err, archive.ErrWrongKey) {
		return nil, finding.BackupKeyMissing.Errorf("the key does not open the backup: %v", archive.ErrWrongKey)
	}
	return opened, err
}
