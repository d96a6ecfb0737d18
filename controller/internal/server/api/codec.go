package api

import (
	"slices"

	"google.golang.org/grpc/encoding"
	protocodec "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// largeFileBytes is about the size of the rest of a desired state.
const largeFileBytes = 8 << 10

// sharingCodec sends the content of a desired state's files from where it is. gRPC keeps
// an encoded message until its agent has read it, so a copy of 8 MiB for each of a
// thousand agents would be more memory than a control plane has.
type sharingCodec struct{ encoding.CodecV2 }

func newSharingCodec() sharingCodec { return sharingCodec{encoding.GetCodecV2(protocodec.Name)} }

// Marshal relies on protobuf's rule that a message which comes in pieces is merged, with its lists in order.
func (c sharingCodec) Marshal(message any) (mem.BufferSlice, error) {
	response, _ := message.(*hkctlv1.WatchDesiredResponse)
	state := response.GetState()
	if !slices.ContainsFunc(state.GetFiles(), func(f *hkctlv1.File) bool { return len(f.GetContent()) >= largeFileBytes }) {
		return c.CodecV2.Marshal(message)
	}
	rest := without(response, "state")
	rest.State = without(state, "files")
	data, err := proto.Marshal(rest)
	if err != nil {
		return nil, err
	}
	pieces := mem.BufferSlice{mem.SliceBuffer(data)}
	for _, file := range state.GetFiles() {
		head, err := proto.Marshal(without(file, "content"))
		if err != nil {
			return nil, err
		}
		size := len(file.GetContent())
		head = append(head, fieldHead(file, "content", size)...)
		head = append(fieldHead(state, "files", len(head)+size), head...)
		head = append(fieldHead(response, "state", len(head)+size), head...)
		pieces = append(pieces, mem.SliceBuffer(head), mem.SliceBuffer(file.GetContent()))
	}
	return pieces, nil
}

// fieldHead is what stands before the value of a field that has so many bytes.
func fieldHead(of proto.Message, name protoreflect.Name, size int) []byte {
	number := of.ProtoReflect().Descriptor().Fields().ByName(name).Number()
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(size))
}

// without returns a message that shares all but one field with another.
func without[M proto.Message](message M, name protoreflect.Name) M {
	from := message.ProtoReflect()
	to := from.New()
	from.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if field.Name() != name {
			to.Set(field, value)
		}
		return true
	})
	copied, _ := to.Interface().(M)
	return copied
}
