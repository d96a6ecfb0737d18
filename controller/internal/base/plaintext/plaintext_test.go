package plaintext

import "testing"

func TestDecodeGoesByTheMarkAlone(t *testing.T) {
	for saved, want := range map[string]string{
		"":                         "",
		"a":                        "a",
		"\xef\xbb\xbf":             "",
		"\xef\xbb\xbfaé\r\n":       "aé\r\n",
		"\xff\xfea\x00\xe9\x00":    "aé",
		"\xfe\xff\xd8\x3d\xde\x00": "😀",
		"\xff\xfea\x00b":           "a\ufffd",
		"a\x00b\x00":               "a\x00b\x00",
		"Gr\xfc\xdfe":              "Gr\xfc\xdfe",
		"\xef\xbb\xbfGr\xfc\xdfe":  "Gr\xfc\xdfe",
	} {
		if got := Decode([]byte(saved)); got != want {
			t.Errorf("%q reads as %q, want %q", saved, got, want)
		}
	}
}
