// Package ring keeps the newest messages of an endless series on disk, within a cap.
//
// A ring is two files of length-prefixed protobuf messages: NAME, which grows,
// and NAME.old, which it replaces when full.
package ring

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"
)

// Message is a pointer to a generated protobuf type.
type Message[T any] interface {
	*T
	proto.Message
}

// Ring is the path of one ring. It holds no file open, since there is one for
// every node, and its user keeps calls from overlapping.
type Ring[T any, M Message[T]] string

// Open reads a ring, and cuts off a message that a crash left half written.
func (r Ring[T, M]) Open() ([]M, error) {
	if err := os.MkdirAll(filepath.Dir(string(r)), 0o700); err != nil {
		return nil, err
	}
	messages, whole, err := r.read()
	if err != nil {
		return nil, err
	}
	if err := os.Truncate(string(r), whole); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return messages, nil
}

// Read returns all messages, oldest first.
func (r Ring[T, M]) Read() ([]M, error) {
	messages, _, err := r.read()
	return messages, err
}

// read also returns how many bytes of the growing file are whole messages.
func (r Ring[T, M]) read() (messages []M, whole int64, err error) {
	for _, path := range []string{r.old(), string(r)} {
		data, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, 0, err
		}
		reader := bytes.NewReader(data)
		for whole = 0; ; whole = int64(len(data) - reader.Len()) {
			message := M(new(T))
			if protodelim.UnmarshalFrom(reader, message) != nil {
				break
			}
			messages = append(messages, message)
		}
	}
	return messages, whole, nil
}

// Append adds messages, first dropping the older half if the ring is past the cap.
func (r Ring[T, M]) Append(messages []M, capBytes int64) error {
	var size int64
	if info, err := os.Stat(string(r)); err == nil {
		size = info.Size()
	}
	if size >= capBytes/2 {
		if err := os.Rename(string(r), r.old()); err != nil {
			return err
		}
		size = 0
	}
	file, err := os.OpenFile(string(r), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := write(file, messages); err != nil {
		// Half a message would hide all that follow it.
		return errors.Join(fmt.Errorf("append to %s: %w", r, err), file.Truncate(size))
	}
	return nil
}

func write[M proto.Message](file *os.File, messages []M) error {
	buffer := bufio.NewWriter(file)
	for _, message := range messages {
		if _, err := protodelim.MarshalTo(buffer, message); err != nil {
			return err
		}
	}
	return buffer.Flush()
}

func (r Ring[T, M]) old() string { return string(r) + ".old" }
