package converge

import (
	"context"
	"errors"
	"io/fs"
	"net/netip"
)

// parseFloating takes an address, or an IPv6 network, whose first host it uses.
func parseFloating(text string) (netip.Prefix, error) {
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		address, err := netip.ParseAddr(text)
		return hostPrefix(address), err
	}
	if !prefix.IsSingleIP() && prefix == prefix.Masked() {
		prefix = netip.PrefixFrom(prefix.Addr().Next(), prefix.Bits())
	}
	return prefix, nil
}

func (e *Engine) floatingItem(text string) *item {
	return &item{key: keyOf(kindFloatingIP, text), subject: "the floating IP " + text, want: text, perBoot: true, inspect: func(context.Context) (*drift, error) {
		address, err := parseFloating(text)
		if err != nil {
			return nil, err
		}
		if e.public == "" {
			return nil, errBlocked
		}
		card, err := e.Host.Network.Interface(e.public)
		if err != nil || hasAddress(address.Addr())(card) {
			return nil, err
		}
		return &drift{kind: "missing", found: "was not on " + card.Name, undo: card.Name, fix: func(context.Context) error {
			return e.Host.Network.AddAddress(card.Name, address)
		}}, nil
	}}
}

func (e *Engine) removeFloatingIP(text, name string) error {
	if name == "" {
		return nil
	}
	address, err := parseFloating(text)
	if err == nil {
		err = e.Host.Network.RemoveAddress(name, address)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
