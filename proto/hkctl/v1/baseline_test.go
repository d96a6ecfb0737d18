package hkctlv1

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// The linter runs buf on the sources. This holds the generated code to the same baseline, with no tool.
func TestReleasedProtocolIsStillSpoken(t *testing.T) {
	var baseline descriptorpb.FileDescriptorSet
	data, err := os.ReadFile("../../baseline.binpb")
	if err := errors.Join(err, proto.Unmarshal(data, &baseline)); err != nil {
		t.Fatal(err)
	}
	released, today := map[string]proto.Message{}, map[string]proto.Message{}
	for _, file := range slices.DeleteFunc(baseline.GetFile(), func(f *descriptorpb.FileDescriptorProto) bool { return !strings.HasPrefix(f.GetPackage(), "hkctl.") }) {
		current, err := protoregistry.GlobalFiles.FindFileByPath(file.GetName())
		if err != nil {
			t.Fatalf("%s: %v", file.GetName(), err)
		}
		addFile(released, file)
		addFile(today, protodesc.ToFileDescriptorProto(current))
	}
	if len(released) == 0 {
		t.Fatal("the baseline is empty")
	}
	for name, want := range released {
		if !proto.Equal(today[name], want) {
			t.Errorf("%s: got %v, want %v", name, today[name], want)
		}
	}
}

// addFile adds each method, field and enum value by its name.
func addFile(parts map[string]proto.Message, file *descriptorpb.FileDescriptorProto) {
	for _, service := range file.GetService() {
		for _, method := range service.GetMethod() {
			method.Options = nil
			parts[service.GetName()+"."+method.GetName()] = method
		}
	}
	addTypes(parts, "", file.GetMessageType(), file.GetEnumType())
}

func addTypes(parts map[string]proto.Message, scope string, messages []*descriptorpb.DescriptorProto, enums []*descriptorpb.EnumDescriptorProto) {
	for _, enum := range enums {
		for _, value := range enum.GetValue() {
			value.Options = nil
			parts[scope+value.GetName()] = value
		}
	}
	for _, message := range messages {
		inner := scope + message.GetName() + "."
		for _, field := range message.GetField() {
			// Neither is on the wire, and a new oneof may shift the index.
			field.Options, field.OneofIndex = nil, nil
			parts[inner+field.GetName()] = field
		}
		addTypes(parts, inner, message.GetNestedType(), message.GetEnumType())
	}
}
