// Package content cuts a text into parts that are named by their SHA-256, and joins them again.
// Two texts that differ in a few places share all their other parts.
package content

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// These, and the gear, decide where a text is cut. They are part of the record's format.
const (
	minPart = 64 << 10
	// maxPart fits a Secret.
	maxPart = 768 << 10
	// cutBits makes a cut about every 256 KiB.
	cutBits = 18
)

var gear = func() (table [256]uint64) {
	for i := range table {
		sum := sha256.Sum256([]byte{byte(i)})
		table[i] = binary.BigEndian.Uint64(sum[:])
	}
	return table
}()

// ErrMissing says that a source has no sound copy of a part.
var ErrMissing = errors.New("it is missing or damaged")

// Parts are by SHA-256, in hex.
type Parts map[string][]byte

// Source returns a part, or ErrMissing. What it returns is checked by Read.
type Source func(sum string) ([]byte, error)

// Sum names a part.
func Sum(part []byte) string {
	sum := sha256.Sum256(part)
	return hex.EncodeToString(sum[:])
}

// Split returns a text's name and its parts, which share its memory.
func Split(text []byte) (*hkctlv1.Content, Parts) {
	parts := Parts{}
	var sums []string
	for rest := text; len(rest) > 0 || sums == nil; {
		part := rest[:firstCut(rest)]
		sum := Sum(part)
		parts[sum], sums, rest = part, append(sums, sum), rest[len(part):]
	}
	if len(sums) == 1 {
		return &hkctlv1.Content{Sha256: sums[0]}, parts
	}
	index := []byte(strings.Join(sums, "\n"))
	name := &hkctlv1.Content{Sha256: Sum(index), Index: true}
	parts[name.GetSha256()] = index
	return name, parts
}

// firstCut goes by a rolling hash of the last 64 bytes, so that an insertion moves no later cut.
func firstCut(text []byte) int {
	end := min(len(text), maxPart)
	var rolling uint64
	for i := minPart; i < end; i++ {
		if rolling = rolling<<1 + gear[text[i]]; rolling>>(64-cutBits) == 0 {
			return i + 1
		}
	}
	return end
}

// Source returns the parts as one.
func (p Parts) Source() Source {
	return func(sum string) ([]byte, error) {
		if part, held := p[sum]; held {
			return part, nil
		}
		return nil, ErrMissing
	}
}

// Read returns a part that matches its name.
func (s Source) Read(sum string) ([]byte, error) {
	part, err := s(sum)
	if err == nil && Sum(part) != sum {
		return nil, ErrMissing
	}
	return part, err
}

// Or asks another source for what this one cannot give.
func (s Source) Or(other Source) Source {
	return func(sum string) ([]byte, error) {
		if part, err := s.Read(sum); err == nil {
			return part, nil
		}
		return other(sum)
	}
}

// Sums names all that is stored of a text, its index first. If the index cannot be read, that is all.
func (s Source) Sums(name *hkctlv1.Content) ([]string, error) {
	sums := []string{name.GetSha256()}
	if !name.GetIndex() {
		return sums, nil
	}
	index, err := s.Read(name.GetSha256())
	if err != nil {
		return sums, fmt.Errorf("read the index %.12s: %w", name.GetSha256(), err)
	}
	return append(sums, strings.Fields(string(index))...), nil
}

// Join returns a whole text.
func (s Source) Join(name *hkctlv1.Content) ([]byte, error) {
	sums, err := s.Sums(name)
	if err != nil {
		return nil, err
	}
	if name.GetIndex() {
		sums = sums[1:]
	}
	var text []byte
	for _, sum := range sums {
		part, err := s.Read(sum)
		if err != nil {
			return nil, fmt.Errorf("read the part %.12s: %w", sum, err)
		}
		text = append(text, part...)
	}
	return text, nil
}
