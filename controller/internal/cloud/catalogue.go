package cloud

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/controller/internal/inventory"
)

// Catalogue reads the server types with their stock, and the locations.
func (c *Client) Catalogue(ctx context.Context) (*inventory.Catalogue, error) {
	zones, err := c.Zones(ctx)
	if err != nil {
		return nil, err
	}
	types, err := c.API.ServerType.All(ctx)
	if err != nil {
		return nil, Explain(err, "list server types")
	}
	catalogue := &inventory.Catalogue{Zones: zones, Types: make(map[string]inventory.ServerType, len(types))}
	for _, t := range types {
		catalogue.Types[t.Name] = serverTypeOf(t)
	}
	return catalogue, nil
}

// Zones reads each location's network zone.
func (c *Client) Zones(ctx context.Context) (map[string]string, error) {
	locations, err := c.API.Location.All(ctx)
	if err != nil {
		return nil, Explain(err, "list locations")
	}
	zones := make(map[string]string, len(locations))
	for _, location := range locations {
		zones[location.Name] = string(location.NetworkZone)
	}
	return zones, nil
}

func serverTypeOf(t *hcloud.ServerType) inventory.ServerType {
	monthly := map[string]inventory.Money{}
	for _, price := range t.Pricings {
		monthly[price.Location.Name], _ = inventory.ParseMoney(price.Monthly.Net) // It only orders suggestions.
	}
	offers := make(map[string]inventory.Offer, len(t.Locations))
	for _, at := range t.Locations {
		offers[at.Location.Name] = inventory.Offer{InStock: at.Available, Monthly: monthly[at.Location.Name]}
		if at.Deprecation != nil {
			offer := offers[at.Location.Name]
			offer.Withdrawn = at.Deprecation.UnavailableAfter
			offers[at.Location.Name] = offer
		}
	}
	return inventory.ServerType{
		Name: t.Name, Arch: ArchOf(t.Architecture), Cores: t.Cores, MemoryGB: float64(t.Memory), DiskGB: t.Disk,
		Dedicated: t.CPUType == hcloud.CPUTypeDedicated, Offers: offers,
	}
}

// Prices reads the account's prices, in one request.
func (c *Client) Prices(ctx context.Context) (*inventory.Prices, error) {
	// The SDK's Pricing.Get panics when there are more kinds of primary than of floating IP.
	request, err := c.API.NewRequest(ctx, http.MethodGet, "/pricing", nil)
	if err != nil {
		return nil, Explain(err, "read prices")
	}
	var reply schema.PricingGetResponse
	if _, err := c.API.Do(request, &reply); err != nil {
		return nil, Explain(err, "read prices")
	}
	prices, err := pricesOf(reply.Pricing)
	return prices, Explain(err, "read prices")
}

func pricesOf(p schema.Pricing) (*inventory.Prices, error) {
	var errs []error
	money := func(price schema.Price) inventory.Money {
		amount, err := inventory.ParseMoney(price.Net)
		errs = append(errs, err)
		return amount
	}
	type table = map[inventory.Placed]inventory.Money
	prices := &inventory.Prices{
		Currency: p.Currency, VolumeGB: money(p.Volume.PricePerGBPerMonth), SnapshotGB: money(p.Image.PricePerGBMonth),
		Servers: table{}, LoadBalancers: table{}, PrimaryIPs: table{}, FloatingIPs: table{},
	}
	for _, t := range p.ServerTypes {
		for _, at := range t.Prices {
			prices.Servers[inventory.Placed{Type: t.Name, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	for _, t := range p.LoadBalancerTypes {
		for _, at := range t.Prices {
			prices.LoadBalancers[inventory.Placed{Type: t.Name, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	for _, t := range p.PrimaryIPs {
		for _, at := range t.Prices {
			prices.PrimaryIPs[inventory.Placed{Type: t.Type, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	for _, t := range p.FloatingIPs {
		for _, at := range t.Prices {
			prices.FloatingIPs[inventory.Placed{Type: t.Type, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	var err error
	prices.BackupPercent, err = strconv.ParseFloat(p.ServerBackup.Percentage, 64)
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	return prices, nil
}
