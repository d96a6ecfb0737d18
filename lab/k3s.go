package lab

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/assets"
	"github.com/hkctl/hkctl/lab/k3s/release"
	"github.com/hkctl/hkctl/lab/machine"
)

// Variables that stand for Options.K3s and Options.Images. Each is a list of files, separated as in PATH.
const (
	K3sVariable    = "HKLAB_K3S"
	ImagesVariable = "HKLAB_IMAGES"
)

// pauseImage is in every air-gap archive, and k3s starts no pod without it.
const pauseImage = "rancher/mirrored-pause:"

// WithVariables fills K3s and Images from their variables, unless they are set or the machines are sim ones.
func (o Options) WithVariables() Options {
	if o.Machines == Sim {
		return o
	}
	files := func(variable string) []string {
		return slices.DeleteFunc(filepath.SplitList(os.Getenv(variable)), func(file string) bool { return file == "" })
	}
	if len(o.K3s) == 0 {
		o.K3s = files(K3sVariable)
	}
	if len(o.Images) == 0 {
		o.Images = files(ImagesVariable)
	}
	return o
}

// RealK3s reports whether the machines run real k3s binaries, and not the stand-in.
func (l *Lab) RealK3s() bool { return len(l.k3sBinaries) > 0 }

// checkK3s learns each binary's version. It comes before the machines' set-up, which can take minutes.
func (l *Lab) checkK3s(ctx context.Context) error {
	l.k3sBinaries = map[string]string{}
	for _, file := range l.options.K3s {
		file, err := filepath.Abs(file)
		if err != nil {
			return err
		}
		version, err := assets.K3sVersion(ctx, file)
		if err != nil {
			return err
		}
		if other, taken := l.k3sBinaries[version]; taken {
			return fmt.Errorf("%s and %s are both k3s %s; give one binary for each release", other, file, version)
		}
		l.k3sBinaries[version] = file
	}
	return nil
}

func (l *Lab) checkImages(context.Context) error {
	hasPause := false
	for _, file := range l.options.Images {
		file, err := filepath.Abs(file)
		if err != nil {
			return err
		}
		names, err := assets.ArchivedImages(file)
		if err != nil {
			return err
		}
		hasPause = hasPause || slices.ContainsFunc(names, func(name string) bool { return strings.Contains(name, pauseImage) })
	}
	if l.RealK3s() && !hasPause {
		return fmt.Errorf("a real k3s needs its own images, which the lab's machines cannot pull; give the release's k3s-airgap-images-%s.tar.zst with --images or %s",
			runtime.GOARCH, ImagesVariable)
	}
	return nil
}

func (l *Lab) k3sVersions() []string {
	if l.RealK3s() {
		return slices.Collect(maps.Keys(l.k3sBinaries))
	}
	return append([]string{release.Previous, release.Latest}, l.options.SimReleases...)
}

func (l *Lab) k3s(version string, arch machine.Arch) (machine.Asset, error) {
	if file, ok := l.k3sBinaries[version]; ok {
		return machine.Asset{Path: file}, nil
	}
	return l.backend.K3s(version, arch)
}
