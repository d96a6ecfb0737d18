package hetznerdata

import (
	"fmt"
	"math"
	"strconv"
)

// Money is an amount in millionths of the currency, since a gigabyte costs a fraction of a cent.
type Money int64

// ParseMoney reads one of Hetzner's decimal strings.
func ParseMoney(amount string) (Money, error) {
	value, err := strconv.ParseFloat(amount, 64)
	if err != nil || !(value >= 0 && value < 1e9) {
		return 0, fmt.Errorf("%q is not a price", amount)
	}
	return Money(math.Round(value * 1e6)), nil
}

// Cents rounds the amount to cents.
func (m Money) Cents() int64 { return (int64(m) + 5_000) / 10_000 }

// Placed names a type in a location.
type Placed struct{ Type, Location string }

func (p Placed) String() string { return p.Type + " in " + p.Location }

// Prices are monthly and without VAT. What Hetzner does not list costs nothing here.
type Prices struct {
	Currency      string
	Servers       map[Placed]Money
	LoadBalancers map[Placed]Money
	// PrimaryIPs and FloatingIPs have the types "ipv4" and "ipv6".
	PrimaryIPs    map[Placed]Money
	FloatingIPs   map[Placed]Money
	VolumeGB      Money
	SnapshotGB    Money
	BackupPercent float64
}

// Server returns the price of a server with its public IPv4 address and its backups.
func (p *Prices) Server(at Placed, ipv4, backups bool) Money {
	price := p.Servers[at]
	if backups {
		price += Money(float64(price) * p.BackupPercent / 100)
	}
	if ipv4 {
		price += p.PrimaryIPs[Placed{"ipv4", at.Location}]
	}
	return price
}

// Volume returns the price of a volume.
func (p *Prices) Volume(sizeGB int) Money { return p.VolumeGB * Money(sizeGB) }
