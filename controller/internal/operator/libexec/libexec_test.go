package libexec

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func TestFindsWhatIsThereBesideALinkedExecutable(t *testing.T) {
	prefix, link := t.TempDir(), filepath.Join(t.TempDir(), "hkctl")
	err := errors.Join(
		os.MkdirAll(prefix+"/bin", 0o755), os.MkdirAll(prefix+"/libexec/hkctl/linux-arm64", 0o755),
		os.WriteFile(prefix+"/bin/hkctl", nil, 0o755), os.WriteFile(prefix+"/libexec/hkctl/linux-arm64/hk-agent", []byte("abc"), 0o755),
		os.Symlink(prefix+"/bin/hkctl", link))
	if err != nil {
		t.Fatal(err)
	}
	const abc = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	programs, err := Locate("", link).Programs()
	if err != nil || len(programs) != 1 || SHA256(programs, "hk-agent", hkctlv1.Arch_ARCH_ARM64) != abc {
		t.Errorf("got %v, %v", programs, err)
	}
	if programs, err := Locate(prefix+"/absent", link).Programs(); err != nil || len(programs) != 0 {
		t.Errorf("the override gave %v, %v", programs, err)
	}
}
