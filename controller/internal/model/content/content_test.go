package content

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
)

func noise(size int) []byte {
	text := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(text) // It cannot fail.
	return text
}

func TestTextsComeBackWholeFromPartsThatFitASecret(t *testing.T) {
	for _, text := range [][]byte{nil, noise(100), noise(4 << 20), make([]byte, 4<<20)} {
		name, parts := Split(text)
		if got, err := parts.Source().Join(name); err != nil || !bytes.Equal(got, text) {
			t.Errorf("%d bytes came back as %d: %v", len(text), len(got), err)
		}
		for sum, part := range parts {
			if len(part) > maxPart {
				t.Errorf("a part has %d bytes", len(part))
			}
			parts[sum] = []byte("damaged")
			if _, err := parts.Source().Join(name); !errors.Is(err, ErrMissing) {
				t.Errorf("with a damaged part: %v", err)
			}
			parts[sum] = part
		}
	}
}

func TestAnInsertionChangesOnePartAndTheIndex(t *testing.T) {
	text := noise(4 << 20)
	_, before := Split(text)
	_, after := Split(slices.Insert(slices.Clone(text), 1000, 'x'))
	for sum := range before {
		delete(after, sum)
	}
	if len(after) != 2 {
		t.Errorf("%d parts are new", len(after))
	}
}

// A controller cuts a spec again to mend a lost part, and must find the parts that an earlier release named.
func TestCutsAreTheSameInEveryRelease(t *testing.T) {
	const want = "3b7faa8accf881405b94dadc8d85fb6203ebe0291372126a7999ae28d54c2546"
	if name, _ := Split(noise(4 << 20)); name.GetSha256() != want {
		t.Errorf("got %s, want %s", name.GetSha256(), want)
	}
}
