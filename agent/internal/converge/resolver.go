package converge

import (
	"context"
	"fmt"
	"net/netip"
	"strings"
)

const (
	resolverPath = "/etc/resolv.conf"
	// managerDropIn stops NetworkManager from writing the resolver's file again.
	managerDir      = "/etc/NetworkManager"
	managerDropIn   = managerDir + "/conf.d/50-hkctl-dns.conf"
	managerSettings = "[main]\ndns=none\nrc-manager=unmanaged\n"

	// What the resolver's file was before, in the undo of an agent that kept no originals.
	wasLink = "link "
	wasFile = "file "
)

// resolverItems write the file itself, which k3s reads as well as the C library.
func (e *Engine) resolverItems(servers []string) []*item {
	if len(servers) == 0 {
		return nil
	}
	var invalid error
	content := "# Written by hk-agent.\n"
	for _, server := range servers {
		address, err := netip.ParseAddr(server)
		if err != nil {
			invalid = fmt.Errorf("read a DNS server: %w", err)
		}
		content += "nameserver " + address.WithZone("").String() + "\n"
	}
	key := keyOf(kindDNS, "")
	return []*item{{key: key, subject: resolverPath, want: fingerprint(content), perBoot: true, inspect: func(ctx context.Context) (*drift, error) {
		if invalid != nil {
			return nil, invalid
		}
		d, err := e.inspectFile(ctx, resolverPath, []byte(content), 0o644)
		if err != nil {
			return nil, err
		}
		if d == nil {
			return e.keepingOriginal(key, resolverPath, e.inspectManager()), nil
		}
		write := d.fix
		d.fix = func(ctx context.Context) error {
			if err := e.keepManagerOffResolver(ctx); err != nil {
				return err
			}
			return write(ctx)
		}
		return e.keepingOriginal(key, resolverPath, d), nil
	}}}
}

// inspectManager looks ahead: without the drop-in, the next lease would leave a private-only node with no resolver.
func (e *Engine) inspectManager() *drift {
	if got, _ := e.disk.Read(managerDropIn); string(got) == managerSettings || !e.disk.Exists(managerDir) {
		return nil
	}
	return &drift{kind: "unguarded", found: "was open to NetworkManager's changes", fix: e.keepManagerOffResolver}
}

func (e *Engine) keepManagerOffResolver(ctx context.Context) error {
	if !e.disk.Exists(managerDir) {
		return nil
	}
	if err := e.disk.Write(ctx, managerDropIn, []byte(managerSettings), 0o644); err != nil {
		return err
	}
	e.reloadManager(ctx)
	return nil
}

// reloadManager fails only if NetworkManager is not running, and then it reads its settings when it starts.
func (e *Engine) reloadManager(ctx context.Context) { _ = e.command(ctx, "nmcli", "general", "reload") }

func (e *Engine) restoreResolver(ctx context.Context, was string) (err error) {
	// The drop-in goes first, since nothing would remember it once the file is given up.
	if e.disk.Exists(managerDropIn) {
		if err := e.disk.Delete(managerDropIn); err != nil {
			return err
		}
		defer e.reloadManager(ctx)
	}
	if target, ok := strings.CutPrefix(was, wasLink); ok {
		return e.disk.SetLink(resolverPath, target)
	} else if content, ok := strings.CutPrefix(was, wasFile); ok {
		return e.disk.Write(ctx, resolverPath, []byte(content), 0o644)
	}
	_, err = e.putBack(ctx, keyOf(kindDNS, ""), resolverPath)
	return err
}
