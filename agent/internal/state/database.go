package state

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/hkctl/hkctl/agent/internal/fault"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	databaseFile = "agent.db"
	bucketName   = "agent"
	formatKey    = "format"
)

// transact opens the database for one transaction. Writes are rare, and this
// way a file that was deleted or damaged meanwhile is noticed.
func (s *Store) transact(name string, write bool, do func(*bbolt.Tx) error) (err error) {
	var file *os.File
	// bbolt meets a damaged page with a panic or a fault.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if reason := recover(); reason != nil {
			_ = file.Close()
			err = fmt.Errorf("it is damaged: %v", reason)
		}
	}()
	db, err := bbolt.Open(filepath.Join(s.dir, name), 0o600, &bbolt.Options{
		ReadOnly: !write, Timeout: 5 * time.Second,
		OpenFile: func(name string, flag int, mode os.FileMode) (_ *os.File, err error) {
			file, err = os.OpenFile(name, flag, mode)
			return file, err
		},
	})
	if err != nil {
		return err
	}
	if write {
		err = db.Update(do)
	} else {
		err = db.View(do)
	}
	return errors.Join(err, db.Close())
}

func (s *Store) load() error {
	if info, err := os.Stat(filepath.Join(s.dir, databaseFile)); errors.Is(err, fs.ErrNotExist) || err == nil && info.Size() == 0 {
		return nil
	}
	return s.transact(databaseFile, false, func(tx *bbolt.Tx) error {
		bucket := tx.Bucket([]byte(bucketName))
		if bucket == nil {
			return errors.New("it holds no state")
		}
		format, _ := strconv.Atoi(string(bucket.Get([]byte(formatKey)))) // 0 if it has none.
		if err := checkFormat(format); err != nil {
			return err
		}
		for _, p := range allParts {
			value := bucket.Get([]byte(p))
			end := len(value) - crc32.Size
			if end < 0 || crc32.ChecksumIEEE(value[:end]) != binary.BigEndian.Uint32(value[end:]) {
				return fmt.Errorf("its %s record is damaged", p)
			}
			if err := s.decode(p, value[:end]); err != nil {
				return fmt.Errorf("its %s record is damaged: %w", p, err)
			}
		}
		return nil
	})
}

func (s *Store) save() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	if s.unsaved[essentialsPart] {
		data, err := s.encode(essentialsPart)
		if err == nil {
			err = s.writeFile(essentialsFile, data)
		}
		if err != nil {
			return err
		}
	}
	err := s.transact(databaseFile, true, s.put)
	if err != nil {
		err = s.replace(err)
	}
	if err == nil {
		clear(s.unsaved)
	} else if !errors.Is(err, syscall.ENOSPC) && strings.Contains(err.Error(), syscall.ENOSPC.Error()) {
		// bbolt passes on only the text of a failure to grow its file.
		err = fmt.Errorf("grow %s: %w", databaseFile, syscall.ENOSPC)
	}
	return err
}

// replace tells a damaged database from a disk that refuses writes, by trying a new one.
func (s *Store) replace(reason error) error {
	const freshFile = databaseFile + ".new"
	fresh := filepath.Join(s.dir, freshFile)
	_ = os.Remove(fresh)
	defer os.Remove(fresh)
	if s.transact(freshFile, true, s.put) != nil {
		return reason
	}
	s.setAside(databaseFile, "database", reason)
	if err := os.Rename(fresh, filepath.Join(s.dir, databaseFile)); err != nil {
		return err
	}
	return s.transact(databaseFile, true, s.put)
}

func (s *Store) put(tx *bbolt.Tx) error {
	fresh := tx.Bucket([]byte(bucketName)) == nil
	bucket, err := tx.CreateBucketIfNotExists([]byte(bucketName))
	if err != nil {
		return err
	}
	for _, p := range allParts {
		if !fresh && !s.unsaved[p] {
			continue
		}
		data, err := s.encode(p)
		if err == nil {
			err = bucket.Put([]byte(p), binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
		}
		if err != nil {
			return err
		}
	}
	return bucket.Put([]byte(formatKey), []byte(strconv.Itoa(Format)))
}

func (s *Store) setAside(file, what string, reason error) {
	name := filepath.Join(s.dir, file)
	if os.Rename(name, name+".unusable") != nil {
		_ = os.Remove(name)
	}
	s.addEvent(&pb.Event{
		Time: timestamppb.Now(), Severity: pb.Severity_SEVERITY_WARNING, Kind: "repaired",
		Message:  "the agent's " + what + " could not be used; started a new one, and kept the old as " + name + ".unusable",
		Evidence: []string{fault.Text(reason.Error())},
	})
}
