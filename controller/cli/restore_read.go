package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/hkctl/hkctl/controller/internal/adapter/archive"
	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
)

// read leaves the wanted backup in a file that is known to be sound. It also returns the backup with the newest record.
func (b *rebuilding) read(ctx context.Context) (wanted, newest archive.Head, err error) {
	if b.keys, err = b.readKeys(); err != nil {
		return wanted, newest, err
	}
	remote, listed, bucketErr := b.listBucket(ctx, b.session)
	b.remote = remote
	if b.file == "" {
		b.file = b.localCopy(b.session, b.name)
	}
	if b.file == "" {
		if bucketErr != nil {
			return wanted, newest, bucketErr
		}
		if err := b.download(ctx); err != nil {
			return wanted, newest, err
		}
	} else if bucketErr != nil {
		b.log.Linef("The bucket is left out, and may have a newer record: %v", bucketErr)
	}
	if wanted, err = b.head(ctx, backupDocument{File: b.file}, true); err != nil {
		return wanted, newest, err
	}
	for _, other := range slices.Backward(b.withLocalCopies(b.session, listed)) {
		if other.Name <= wanted.Name {
			break
		}
		if newest, err = b.head(ctx, other, false); err == nil {
			return wanted, newest, nil
		}
		b.log.Linef("The newer %s is left out: %v", other.Name, err)
	}
	return wanted, wanted, nil
}

func (b *rebuilding) readKeys() ([]age.Identity, error) {
	path := b.folder.Backups(b.session.cluster).KeyPath()
	if b.identity != "" {
		path = b.path(b.identity)
	}
	text, err := os.ReadFile(path)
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

func (b *rebuilding) fromBucket(ctx context.Context, name string) (content io.ReadCloser, err error) {
	if b.remote != nil {
		content, err = b.remote.Open(ctx, name)
	}
	if content == nil && err == nil {
		err = finding.BackupUnknown.Errorf("the control planes are gone, and neither this machine nor a bucket in %s has %s", b.app.file, name)
	}
	return content, err
}

func (b *rebuilding) download(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, backupLimit)
	defer cancel()
	content, err := b.fromBucket(ctx, b.name)
	if err != nil {
		return err
	}
	defer content.Close()
	copies := b.folder.Backups(b.session.cluster)
	b.file = copies.Path(b.name + archive.Extension)
	if err := copies.Save(b.file, content); err != nil {
		return fmt.Errorf("download %s: %w", b.name, err)
	}
	return nil
}

// head opens a backup of this cluster and, if asked, checks it to its end.
func (b *rebuilding) head(ctx context.Context, backup backupDocument, whole bool) (head archive.Head, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	var content io.ReadCloser
	if backup.File != "" {
		content, err = os.Open(backup.File)
	} else {
		content, err = b.fromBucket(ctx, backup.Name)
	}
	if err != nil {
		return head, err
	}
	defer content.Close()
	opened, err := archive.Open(content, b.keys...)
	if errors.Is(err, archive.ErrWrongKey) {
		return head, finding.BackupKeyMissing.Errorf("the key does not open the backup: %v", archive.ErrWrongKey)
	} else if err != nil {
		return head, err
	}
	if err = opened.Of(b.session.cluster.ID); err == nil && whole {
		_, err = io.Copy(io.Discard, opened)
	}
	return opened.Head, err
}
