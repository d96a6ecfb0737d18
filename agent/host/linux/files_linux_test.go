package linux

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestCreateReplacesALinkAndIgnoresTheUmask(t *testing.T) {
	dir := t.TempDir()
	precious, link := filepath.Join(dir, "precious"), filepath.Join(dir, "link")
	if err := errors.Join(os.WriteFile(precious, []byte("kept"), 0o600), files{}.Symlink(precious, link)); err != nil {
		t.Fatal(err)
	}
	if info, err := (files{}).Stat(link); err != nil || info.Target != precious {
		t.Errorf("the link is %+v, %v", info, err)
	}
	file, err := files{}.Create(link, 0o666)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := file.Write([]byte("new")); errors.Join(err, file.Close()) != nil {
		t.Fatal(err)
	}
	info, err := files{}.Stat(link)
	if kept, _ := os.ReadFile(precious); err != nil || info.Mode != 0o666 || info.Size != 3 || string(kept) != "kept" {
		t.Errorf("the file is %+v, %v, and the link's target holds %q", info, err, kept)
	}
}
