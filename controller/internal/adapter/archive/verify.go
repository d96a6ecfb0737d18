package archive

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
)

// etcd ends a snapshot with the SHA-256 of its database, whose size is a multiple of this.
const etcdBlock = 512

// Verify reads the rest of the archive, and makes the check of its snapshot that etcd makes before a restore.
func (r *Reader) Verify() error {
	if r.Size <= sha256.Size || r.Size%etcdBlock != sha256.Size {
		return damaged(errors.New("its snapshot does not end in etcd's checksum"))
	}
	hash := sha256.New()
	if _, err := io.CopyN(hash, r, r.Size-sha256.Size); err != nil {
		return damaged(err)
	}
	want, err := io.ReadAll(r)
	if err == nil && !bytes.Equal(want, hash.Sum(nil)) {
		err = errors.New("its snapshot does not match etcd's checksum")
	}
	return damaged(err)
}
