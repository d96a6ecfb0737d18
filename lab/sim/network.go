package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"

	"github.com/hkctl/hkctl/lab/sim/vnet"
	"github.com/hkctl/hkctl/proto/layout"
)

// maxRangeTries bounds the search for a /16 that no other lab has.
const maxRangeTries = 100

// startNetwork picks the public range, and the way by which other processes reach it.
func (b *Backend) startNetwork() (err error) {
	// No socket has an address in this range, so labs can share it.
	b.public = netip.MustParsePrefix("127.255.0.0/16")
	if b.options.InMemory {
		b.public = netip.MustParsePrefix("127.100.0.0/16")
		b.network, err = vnet.New(vnet.Options{PublicRange: b.public})
		return err
	}
	if b.options.Proxy || !hasLoopbackRange() {
		b.network, err = vnet.New(vnet.Options{PublicRange: b.public, OnLocalhost: true})
	} else {
		err = b.takeLoopbackRange()
	}
	if err != nil {
		return err
	}
	// hkctl also dials private addresses. Without the proxy, those would be sought on the user's own network.
	if b.proxy, err = b.network.ServeProxy(); err != nil {
		b.network.Close()
		return fmt.Errorf("listen for the lab's proxy: %w", err)
	}
	return nil
}

func (b *Backend) takeLoopbackRange() (err error) {
	for range maxRangeTries {
		b.public = netip.PrefixFrom(netip.AddrFrom4([4]byte{127, byte(1 + rand.IntN(254)), 0, 0}), 16)
		if b.network, err = vnet.New(vnet.Options{PublicRange: b.public, RealPorts: []uint16{layout.ControllerPort, layout.UploadPort}}); err == nil {
			return nil
		}
	}
	return errors.Join(err, errors.New("no range of loopback addresses is free; use hk-lab run --proxy"))
}

// hasLoopbackRange reports whether all of 127.0.0.0/8 is local, as on Linux. macOS has 127.0.0.1 alone.
func hasLoopbackRange() bool {
	listener, err := net.Listen("tcp", "127.255.0.1:0")
	if err == nil {
		listener.Close()
	}
	return err == nil
}
