package main

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/hkctl/hkctl/lab/assets"
	"github.com/hkctl/hkctl/lab/systemd"
)

// downloads returns a folder of files that a user might give, none of them executable.
func downloads(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	read := func(path string) []byte {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return data
	}
	archive := func(tag string) []byte {
		path := filepath.Join(t.TempDir(), "image.tar")
		if err := (assets.Image{Tag: tag, Program: "/bin/true", Name: "true"}).Write(path); err != nil {
			t.Fatal(err)
		}
		return read(path)
	}
	airGap := archive("docker.io/rancher/mirrored-pause:3.6")
	encoder, err := zstd.NewWriter(nil)
	if err != nil {
		t.Fatal(err)
	}
	var mine bytes.Buffer
	zipper := gzip.NewWriter(&mine)
	_, err = zipper.Write(archive("example.test/mine:1"))
	if err = errors.Join(err, zipper.Close()); err != nil {
		t.Fatal(err)
	}
	const machineOffset = 18
	foreign := read("/bin/true")
	binary.LittleEndian.PutUint16(foreign[machineOffset:], uint16(elf.EM_S390))
	for name, content := range map[string][]byte{
		"k3s": read("/proc/self/exe"), "k3s-s390x": foreign, "true": read("/bin/true"), "page.html": []byte("<html>Not Found</html>"),
		"airgap.tar.zst": encoder.EncodeAll(airGap, nil), "mine.tgz": mine.Bytes(), "cut.tar": airGap[:len(airGap)/2], "empty.tar": nil,
	} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestBadK3sOrImagesAreRefusedBeforeAnySetUp(t *testing.T) {
	dir := downloads(t)
	for _, c := range []struct{ variable, flags, want string }{
		{"", "--k3s absent", "read the k3s binary: stat " + dir + "/absent: no such file"},
		{"", "--k3s .", "is not a regular file"},
		{"", "--k3s page.html", "page.html is not a whole Linux program"},
		{"", "--k3s k3s-s390x", "is for s390, but"},
		{"", "--k3s true", "true is not a k3s release"},
		{"", "--k3s k3s --k3s ./k3s", "are both k3s " + pretendedK3s},
		{"", "--k3s k3s", "k3s-airgap-images-"},
		{"", "--k3s k3s --images mine.tgz", "k3s-airgap-images-"},
		{"", "--images absent", "read the image archive: stat " + dir + "/absent: no such file"},
		{"", "--images page.html", "page.html is not a whole image archive"},
		{"", "--images airgap.tar.zst --images cut.tar", "cut.tar is not a whole image archive"},
		{"", "--images empty.tar", "it names no image"},
		{"", "--machines sim --k3s k3s", "use systemd machines"},
		{"", "--machines sim --images mine.tgz", "use systemd machines"},
		{"HKLAB_K3S=k3s:true", "", "true is not a k3s release"},
		{"HKLAB_K3S=k3s", "--k3s page.html", "page.html is not a whole Linux program"},
		{"HKLAB_IMAGES=mine.tgz:cut.tar", "", "cut.tar is not a whole image archive"},
	} {
		cmd := command(t, strings.Fields("run "+c.flags+" -- true")...)
		// Set-up would fail on this cache, with another message.
		cmd.Dir, cmd.Env = dir, append(cmd.Env, append(strings.Fields(c.variable), "HKCTL_CACHE=/dev/null")...)
		output, _ := cmd.CombinedOutput() // The status is checked below.
		if status := cmd.ProcessState.ExitCode(); status != statusFailed || !strings.Contains(string(output), c.want) {
			t.Errorf("%s %s: got status %d and %q, want %q", c.variable, c.flags, status, output, c.want)
		}
	}
}

func TestSimMachinesIgnoreTheVariables(t *testing.T) {
	cmd := command(t, inLab("true")...)
	cmd.Env = append(cmd.Env, "HKLAB_K3S=absent", "HKLAB_IMAGES=absent")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, output)
	}
}

func TestGivenK3sAndImagesReachAMachine(t *testing.T) {
	if testing.Short() {
		t.Skip("-short boots no machine")
	}
	if err := systemd.Available(); err != nil {
		t.Skipf("systemd machines cannot run here: %v", err)
	}
	cache, err := assets.OpenCache(nil)
	if err != nil {
		t.Fatal(err)
	}
	const script = `
		curl -fsS -o /dev/null -w '%{redirect_url}\n' "$HKCTL_K3S_CHANNELS/v1.35"
		curl -fsSL "$HKCTL_K3S_RELEASES/$0/k3s" | cmp - k3s
		curl -fsS -o /dev/null -H "Authorization: Bearer $HCLOUD_TOKEN" -H 'Content-Type: application/json' "$HCLOUD_ENDPOINT/servers" \
			-d '{"name": "one", "server_type": "cx23", "image": "debian-12", "location": "fsn1"}'
		for try in $(seq 120); do hk-lab exec one -- systemctl is-active systemd-tmpfiles-setup && break; sleep 1; done
		hk-lab exec one -- sh -ec 'cd /var/lib/rancher/k3s/agent; cat etc/containerd/*.tmpl etc/containerd/*.d/*
			for archive in images/*.tar; do tar -xOf $archive manifest.json; done'`
	cmd := command(t, "run", "--k3s", "k3s", "--images", "airgap.tar.zst", "--images", "mine.tgz", "--", "sh", "-ec", script, pretendedK3s)
	cmd.Dir, cmd.Env = downloads(t), append(cmd.Env, "HKCTL_CACHE="+cache.Dir)
	output, err := cmd.CombinedOutput()
	for _, want := range []string{"/tag/v1.35.2%2Bk3s1", "restrict_oom_score_adj", "mirrored-pause:3.6", "example.test/mine:1", "localhost/busybox:lab"} {
		if err != nil || !strings.Contains(string(output), want) {
			t.Fatalf("want %q, got %v:\n%s", want, err, output)
		}
	}
}
