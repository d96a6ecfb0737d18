package converge

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/agent/internal/disk"
	pb "github.com/hkctl/hkctl/proto/hkctl/v1"
)

const (
	binaryMode = 0o755
	// rehashAfter catches damage that leaves a file's change time alone.
	rehashAfter = time.Hour
	spareDir    = "/var/lib/hkctl/spare"
)

// The spare copies of a binary. They are copies and not links, which would share its damage.
const (
	current  = "current"
	previous = "previous"
)

func sparePath(binary, which string) string { return path.Join(spareDir, path.Base(binary)+"."+which) }

// knownHash is a file's hash for as long as it has not changed.
type knownHash struct {
	info host.FileInfo
	sum  string
	at   time.Time
}

func (e *Engine) hash(name string, info host.FileInfo) string {
	known := e.hashes[name]
	if known.info != info || time.Since(known.at) > rehashAfter {
		sum, err := e.disk.Hash(name)
		if err != nil {
			return "unreadable"
		}
		known = knownHash{info, sum, time.Now()}
		e.hashes[name] = known
	}
	return known.sum
}

// installChecked sets d's fix to install a file whose source has checked its hash.
func (e *Engine) installChecked(d *drift, name, sum string, install func(context.Context) error) {
	var info host.FileInfo
	d.abandonable = true
	d.fix = func(ctx context.Context) (err error) {
		if err = install(ctx); err == nil {
			info, err = e.disk.Stat(name)
		}
		return err
	}
	d.fixed = func() { e.hashes[name] = knownHash{info, sum, time.Now()} }
}

func (e *Engine) binaryItems() []*item {
	var items []*item
	for _, binary := range e.desired.GetBinaries() {
		name := binary.GetPath()
		items = append(items, &item{
			key: keyOf(kindBinary, name), subject: name, path: name, want: fingerprint(binary.GetSha256(), binary.GetUrl()),
			inspect: func(ctx context.Context) (*drift, error) { return e.inspectBinary(ctx, binary) },
		})
		for _, link := range binary.GetLinks() {
			items = append(items, e.linkItem(link, name))
		}
	}
	return items
}

func (e *Engine) inspectBinary(ctx context.Context, binary *pb.Binary) (*drift, error) {
	name, want := binary.GetPath(), strings.ToLower(binary.GetSha256())
	info, d, err := e.inspectPresence(name)
	if err != nil {
		return nil, err
	}
	if d == nil {
		sum := e.hash(name, info)
		if sum == want {
			return e.inspectAttributes(ctx, name, info, binaryMode)
		}
		d = &drift{kind: "content", found: fmt.Sprintf("had SHA-256 %.12s, not %.12s", sum, want)}
	}
	d.activity = "downloading " + path.Base(name)
	e.installChecked(d, name, want, func(ctx context.Context) error {
		for _, which := range []string{current, previous} {
			spare := sparePath(name, which)
			if sum, err := e.disk.Hash(spare); err == nil && sum == want {
				return e.disk.Install(ctx, name, binaryMode, disk.Checked(e.disk.Copy(spare), want, spare))
			}
		}
		return e.disk.Install(ctx, name, binaryMode, e.source(ctx, binary.GetUrl(), want))
	})
	return d, nil
}

// source downloads a file, from the controller if it has no address.
func (e *Engine) source(ctx context.Context, address, sum string) disk.Source {
	if address == "" {
		return disk.Checked(func(w io.Writer) error { return e.Download(ctx, sum, w) }, sum, "the controller's copy")
	}
	return disk.Checked(func(w io.Writer) error { return download(ctx, e.HTTP, address, w) }, sum, publicAddress(address))
}

func (e *Engine) linkItem(link, target string) *item {
	if !path.IsAbs(link) {
		link = path.Join(path.Dir(target), link)
	}
	return &item{key: keyOf(kindLink, link), subject: link, want: target, inspect: func(context.Context) (*drift, error) {
		if _, err := e.disk.Stat(link); !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		return &drift{kind: "missing", found: "was missing", fix: func(context.Context) error { return e.disk.SetLink(link, target) }}, nil
	}}
}

// spareItems copy each binary once it is in use, so that neither a repair nor
// going back a version needs a download.
func (e *Engine) spareItems() []*item {
	var items []*item
	for _, binary := range e.desired.GetBinaries() {
		name, want := binary.GetPath(), strings.ToLower(binary.GetSha256())
		spare := sparePath(name, current)
		it := &item{key: keyOf(kindSpare, name), subject: spare, want: want}
		it.inspect = func(context.Context) (*drift, error) {
			info, err := e.disk.Stat(spare)
			if err == nil && e.hash(spare, info) == want {
				return nil, nil
			}
			superseded := err == nil && !e.matched(it)
			d := &drift{kind: "spare", expected: true, activity: "copying " + name}
			e.installChecked(d, spare, want, func(ctx context.Context) error {
				if err := e.disk.Stage(ctx, spare, 0o600, disk.Checked(e.disk.Copy(name), want, name)); err != nil {
					return err
				}
				if superseded {
					if err := e.disk.Rename(spare, sparePath(name, previous)); err != nil {
						return err
					}
				}
				return e.disk.Commit(spare)
			})
			return d, nil
		}
		items = append(items, it)
	}
	return items
}
