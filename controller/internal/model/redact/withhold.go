package redact

import (
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// minFreeText keeps values such as 1 and "info" from blanking every line.
const minFreeText = 8

// proseFields are where a chart's error or a log line may repeat a value of the file.
var proseFields = []protoreflect.Name{"message", "evidence", "detail", "waiting_for"}

// storedArguments finds a command's arguments in the events and journals that earlier releases wrote.
var storedArguments = regexp.MustCompile(`(\[\\?"[^\s"\\=]*).*?(\\?"\] on )`)

// Withholder hides the free text of a cluster file from viewers and support bundles.
type Withholder struct{ texts *strings.Replacer }

// NewWithholder returns one for a file's free texts.
func NewWithholder(texts []string) Withholder {
	texts = slices.DeleteFunc(slices.Clone(texts), func(text string) bool { return len(text) < minFreeText })
	slices.SortFunc(texts, func(a, b string) int { return len(b) - len(a) }) // So that none leaves a part of another behind.
	var pairs []string
	for _, text := range texts {
		pairs = append(pairs, text, spec.Hidden)
	}
	return Withholder{strings.NewReplacer(pairs...)}
}

// Withhold returns a copy of a message with no free text in its prose.
func Withhold[M proto.Message](w Withholder, message M) M {
	message = proto.CloneOf(message)
	_ = protorange.Range(message.ProtoReflect(), func(at protopath.Values) error { // The visit returns no error.
		if last := at.Index(-1); last.Step.Kind() == protopath.FieldAccessStep && slices.Contains(proseFields, last.Step.FieldDescriptor().Name()) {
			at.Index(-2).Value.Message().Set(last.Step.FieldDescriptor(), w.value(last.Value))
		}
		return nil
	})
	return message
}

func (w Withholder) value(value protoreflect.Value) protoreflect.Value {
	switch content := value.Interface().(type) {
	case string:
		return protoreflect.ValueOfString(w.Text(content))
	case []byte:
		return protoreflect.ValueOfBytes([]byte(w.Text(string(content))))
	case protoreflect.List:
		for i := range content.Len() {
			content.Set(i, w.value(content.Get(i)))
		}
	}
	return value
}

// Text hides the free text in one line.
func (w Withholder) Text(text string) string {
	return w.texts.Replace(storedArguments.ReplaceAllString(text, "$1$2"))
}

// Withholder returns the one for the current cluster file.
func (r *Redactor) Withholder() Withholder {
	file := r.current().Spec
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.withheld != file {
		r.withheld, r.withholder = file, NewWithholder(file.FreeTexts())
	}
	return r.withholder
}
