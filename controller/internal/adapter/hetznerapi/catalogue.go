package hetznerapi

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
)

// Catalogue reads the server types with their stock, and the locations.
func (c *Client) Catalogue(ctx context.Context) (*hetznerdata.Catalogue, error) {
	zones, err := c.Zones(ctx)
	if err != nil {
		return nil, err
	}
	types, err := c.API.ServerType.All(ctx)
	if err != nil {
		return nil, Explain(err, "list server types")
	}
	catalogue := &hetznerdata.Catalogue{Zones: zones, Types: make(map[string]hetznerdata.ServerType, len(types))}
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

func serverTypeOf(t *hcloud.ServerType) hetznerdata.ServerType {
	monthly := map[string]hetznerdata.Money{}
	for _, price := range t.Pricings {
		monthly[price.Location.Name], _ = hetznerdata.ParseMoney(price.Monthly.Net) // It only orders suggestions.
	}
	offers := make(map[string]hetznerdata.Offer, len(t.Locations))
	for _, at := range t.Locations {
		offers[at.Location.Name] = hetznerdata.Offer{InStock: at.Available, Monthly: monthly[at.Location.Name]}
		if at.Deprecation != nil {
			offer := offers[at.Location.Name]
			offer.Withdrawn = at.Deprecation.UnavailableAfter
			offers[at.Location.Name] = offer
		}
	}
	return hetznerdata.ServerType{
		Name: t.Name, Arch: ArchOf(t.Architecture), Cores: t.Cores, MemoryGB: float64(t.Memory), DiskGB: t.Disk,
		Dedicated: t.CPUType == hcloud.CPUTypeDedicated, Offers: offers,
	}
}

// Prices reads the account's prices, in one request.
func (c *Client) Prices(ctx context.Context) (*hetznerdata.Prices, error) {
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

func pricesOf(p schema.Pricing) (*hetznerdata.Prices, error) {
	var errs []error
	money := func(price schema.Price) hetznerdata.Money {
		amount, err := hetznerdata.ParseMoney(price.Net)
		errs = append(errs, err)
		return amount
	}
	type table = map[hetznerdata.Placed]hetznerdata.Money
	prices := &hetznerdata.Prices{
		Currency: p.Currency, VolumeGB: money(p.Volume.PricePerGBPerMonth), SnapshotGB: money(p.Image.PricePerGBMonth),
		Servers: table{}, LoadBalancers: table{}, PrimaryIPs: table{}, FloatingIPs: table{},
	}
	for _, t := range p.ServerTypes {
		for _, at := range t.Prices {
			prices.Servers[hetznerdata.Placed{Type: t.Name, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	for _, t := range p.LoadBalancerTypes {
		for _, at := range t.Prices {
			prices.LoadBalancers[hetznerdata.Placed{Type: t.Name, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	for _, t := range p.PrimaryIPs {
		for _, at := range t.Prices {
			prices.PrimaryIPs[hetznerdata.Placed{Type: t.Type, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	for _, t := range p.FloatingIPs {
		for _, at := range t.Prices {
			prices.FloatingIPs[hetznerdata.Placed{Type: t.Type, Location: at.Location}] = money(at.PriceMonthly)
		}
	}
	var err error
	prices.BackupPercent, err = strconv.ParseFloat(p.ServerBackup.Percentage, 64)
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	return prices, nil
}
