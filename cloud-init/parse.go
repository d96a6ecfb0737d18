package cloudinit

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/proto/layout"
)

// ErrNotOurs is returned for user data that does not configure an agent.
var ErrNotOurs = errors.New("the user data was not written by hkctl")

// Parse reads what Render wrote.
func Parse(text string) (UserData, error) {
	if !strings.HasPrefix(text, header) {
		return UserData{}, ErrNotOurs
	}
	var doc document
	if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
		return UserData{}, fmt.Errorf("read user data: %w", err)
	}
	if !slices.ContainsFunc(doc.Files, func(f file) bool { return f.Path == layout.JoinPath }) {
		return UserData{}, ErrNotOurs
	}
	u := UserData{Stock: doc.Growpart == nil}
	for _, f := range doc.Files {
		if err := u.read(f); err != nil {
			return UserData{}, fmt.Errorf("read %s in user data: %w", f.Path, err)
		}
	}
	return u, u.check()
}

func (u *UserData) read(f file) (err error) {
	content := []byte(f.Content)
	switch f.Path {
	case layout.JoinPath:
		u.Join, err = layout.Parse[layout.Join](content)
	case layout.ClaimPath:
		u.Claim = new(layout.Claim)
		*u.Claim, err = layout.Parse[layout.Claim](content)
	case installPath:
		var settings install
		settings, err = layout.Parse[install](content)
		u.Pins = settings.Pins
	}
	return err
}
