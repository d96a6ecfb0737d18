package token

import "testing"

func TestParse(t *testing.T) {
	ca := []byte("certificate\n")
	for text, want := range map[string]Token{
		"a:b":                     {Password: "a:b"},
		"abcdef.0123456789abcdef": {Password: "abcdef.0123456789abcdef", Bootstrap: true},
		Full(ca, NodeUser, "p:q"): {CAHash: Hash(ca), User: NodeUser, Password: "p:q"},
	} {
		if got, err := Parse(text); err != nil || got != want {
			t.Errorf("Parse(%q) = %+v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"K10password":   "invalid token format",
		"K10ab::node:p": "invalid token CA hash length",
	} {
		if _, err := Parse(text); err == nil || err.Error() != want {
			t.Errorf("Parse(%q): got %v, want %s", text, err, want)
		}
	}
}

func TestPinCoversTheFinalNewline(t *testing.T) {
	pinned := Token{CAHash: Hash([]byte("certificate\n"))}
	if pinned.CheckCA([]byte("certificate\n")) != nil || pinned.CheckCA([]byte("certificate")) == nil {
		t.Error("the pin must match exactly the file's bytes")
	}
}
