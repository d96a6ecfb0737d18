package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"unicode"
	"unicode/utf8"

	"github.com/hkctl/hkctl/controller/internal/base/plaintext"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// MaxSize is the size of the largest file that is read.
const MaxSize = 1 << 20

// ReadFile reads a file of at most limit bytes. Its errors name the file and need no further context.
func ReadFile(path string, limit int64) ([]byte, error) {
	// Without O_NONBLOCK, opening a pipe waits until something writes to it.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, unreadable(path, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return nil, unreadable(path, err)
	}
	if int64(len(data)) > limit {
		return nil, finding.FileTooLarge.Errorf("%s is over the size limit of %d MiB", path, limit>>20)
	}
	return data, nil
}

// CheckRegular refuses a pipe, a device or a folder, whose reading may never end.
func CheckRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a regular file")
	}
	if err != nil {
		return unreadable(path, err)
	}
	return nil
}

func unreadable(path string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return finding.FileUnreadable.Errorf("cannot read %s: %v", path, err)
}

// Text decodes a file as editors save it: UTF-8 or UTF-16, with or without a
// byte order mark, with any line ending. The result has only \n.
func Text(data []byte) (string, *hkctlv1.Finding) {
	text := plaintext.Decode(append(impliedMark(data), data...))
	if replaced := string(utf8.RuneError); strings.HasSuffix(text, replaced) && !bytes.HasSuffix(data, []byte(replaced)) {
		f := finding.FileUnreadable.Newf("the file is UTF-16, and ends in the middle of a character")
		f.Fix = "Save the file as UTF-8."
		return "", f
	}
	text = strings.TrimRight(text, "\x1a") // DOS ends a file with Ctrl-Z.
	text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text, nil
	}
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		if !utf8.ValidString(line) && strings.HasPrefix(strings.TrimSpace(line), "#") {
			lines[i] = strings.ToValidUTF8(line, "?") // A comment in an old encoding changes nothing.
		} else if !utf8.ValidString(line) || strings.Contains(line, "\x00") {
			f := finding.FileUnreadable.Newf("line %d is not UTF-8 text", i+1)
			f.Line, f.Fix = uint32(i+1), "Save the file as UTF-8."
			return "", f
		}
	}
	return strings.Join(lines, "\n"), nil
}

// impliedMark returns the mark that UTF-16 was saved without. The cluster file's reference promises
// that such a file reads; as in YAML, the zero halves of its first characters give the byte order.
func impliedMark(data []byte) []byte {
	switch {
	case len(data) < 4:
		return nil
	case data[0] != 0 && data[1] == 0 && data[3] == 0:
		return []byte{0xff, 0xfe}
	case data[0] == 0 && data[1] != 0 && data[2] == 0:
		return []byte{0xfe, 0xff}
	default:
		return nil
	}
}

var jsonEscape = regexp.MustCompile(`(?i)\\\\|\\ud[89ab]..\\ud[c-f]..`)

// joinSurrogates rewrites the one thing in JSON that YAML refuses: a character escaped as two halves, such as an emoji.
func joinSurrogates(text string) string {
	if !strings.Contains(text, `\u`) || !json.Valid([]byte(text)) {
		return text
	}
	return jsonEscape.ReplaceAllStringFunc(text, func(escape string) string {
		var whole string
		if escape == `\\` || json.Unmarshal([]byte(`"`+escape+`"`), &whole) != nil {
			return escape
		}
		return whole
	})
}

// Printable escapes the control characters of an error that may hold a user's text.
func Printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Quote shows a user's text in a message: quoted, with control characters escaped, and cut short.
func Quote(text string) string {
	const longest = 100
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "..."
	}
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	if strings.Contains(text, `"`) && !strings.ContainsFunc(text, unprintable) {
		return fmt.Sprintf("%#q", text)
	}
	return fmt.Sprintf("%q", text)
}
