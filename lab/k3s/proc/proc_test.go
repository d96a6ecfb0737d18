//go:build linux

package proc

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func TestUserArgumentsReplaceOurs(t *testing.T) {
	got := Flags{"a": "ours", "b": "ours"}.Args([]string{"b=x=1,y=2", "--c", "b=again"})
	if want := []string{"--a=ours", "--b=x=1,y=2", "--b=again", "--c=true"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestOneExitStopsTheGroupWithItsReason(t *testing.T) {
	group, _ := NewGroup(t.Context())
	group.Start("sleep", []string{"3600"})
	group.Start("sh", []string{"-c", "echo Error: bad flag; echo usage; exit 1"})
	err := group.Wait()
	if !errors.As(err, new(Shutdown)) || !strings.HasSuffix(err.Error(), "sh exited: exit status 1: Error: bad flag") {
		t.Errorf("got %v", err)
	}
}
