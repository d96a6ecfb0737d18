package remote

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"

	"github.com/hkctl/hkctl/controller/kube"
)

// A controller's process reaches its sim machine over a Unix socket, with one
// connection for each request. A message is a length and then JSON.

type operation string

const (
	opListen  operation = "listen"
	opDial    operation = "dial"
	opHTTP    operation = "http"
	opRead    operation = "read"
	opConnect operation = "connect"
	opKube    operation = "kube"
)

type request struct {
	Op operation
	// Subject is an address, a path or a method of kube.Cluster.
	Subject string
	// Args are a method's, after its context.
	Args []json.RawMessage
}

type reply struct {
	Value json.RawMessage
	Error string
	// Is holds the text of the sentinel that the error wraps, if any.
	Is string
}

var sentinels = []error{fs.ErrNotExist, kube.ErrNotFound, kube.ErrConflict}

func replyOf(value any, err error) reply {
	var r reply
	if err == nil {
		r.Value, err = json.Marshal(value)
	}
	if err != nil {
		r.Error = err.Error()
	}
	for _, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			r.Is = sentinel.Error()
		}
	}
	return r
}

func (r reply) err() error {
	if r.Error == "" {
		return nil
	}
	for _, sentinel := range sentinels {
		if r.Is == sentinel.Error() {
			return errors.Join(errors.New(r.Error), sentinel)
		}
	}
	return errors.New(r.Error)
}

func send[Message any](w io.Writer, message Message) error {
	data, err := json.Marshal(message)
	if err == nil {
		_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...))
	}
	return err
}

// receive reads no further than the message, since a stream of bytes may follow it.
func receive[Message any](r io.Reader) (message Message, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return message, err
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(r, data); err != nil {
		return message, err
	}
	return message, json.Unmarshal(data, &message)
}
