package hetzner

import (
	"strconv"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

const (
	vatFactor = 1.19
	// billedHours is where the hourly price reaches its monthly cap.
	billedHours     = 624
	includedTraffic = 20 << 40
)

type pricing struct {
	schema.Pricing
	Traffic    gone             `json:"traffic,omitempty"`
	PrimaryIPs []primaryIPPrice `json:"primary_ips"`
}

type primaryIPPrice struct {
	Type   string        `json:"type"`
	Prices []hourlyPrice `json:"prices"`
}

type hourlyPrice struct {
	Location string       `json:"location"`
	Hourly   schema.Price `json:"price_hourly"`
	Monthly  schema.Price `json:"price_monthly"`
}

func price(net float64) schema.Price {
	return schema.Price{Net: strconv.FormatFloat(net, 'f', 10, 64), Gross: strconv.FormatFloat(net*vatFactor, 'f', 10, 64)}
}

func timePrice(location string, monthly float64) schema.PricingServerTypePrice {
	return schema.PricingServerTypePrice{
		Location: location, PriceHourly: price(monthly / billedHours), PriceMonthly: price(monthly),
		IncludedTraffic: includedTraffic, PricePerTBTraffic: price(1),
	}
}

func (c *catalogue) pricing() pricing {
	floating := func(kind string, monthly float64) schema.PricingFloatingIPType {
		return schema.PricingFloatingIPType{Type: kind, Prices: collect(c.locations, func(l schema.Location) schema.PricingFloatingIPTypePrice {
			return schema.PricingFloatingIPTypePrice{Location: l.Name, PriceMonthly: price(monthly)}
		})}
	}
	primary := func(kind string, monthly float64) primaryIPPrice {
		return primaryIPPrice{kind, collect(c.locations, func(l schema.Location) hourlyPrice {
			return hourlyPrice{l.Name, price(monthly / billedHours), price(monthly)}
		})}
	}
	return pricing{
		// hcloud-go 2.52 panics if this list is longer than that of floating IPs.
		PrimaryIPs: []primaryIPPrice{primary(ipv4, 0.5), primary(ipv6, 0)},
		Pricing: schema.Pricing{
			Currency:     "EUR",
			VATRate:      "19.000000",
			Image:        schema.PricingImage{PricePerGBMonth: price(0.014)},
			FloatingIP:   schema.PricingFloatingIP{PriceMonthly: price(3)},
			FloatingIPs:  []schema.PricingFloatingIPType{floating(ipv4, 3), floating(ipv6, 1)},
			ServerBackup: schema.PricingServerBackup{Percentage: "20.0000000000"},
			Volume:       schema.PricingVolume{PricePerGBPerMonth: price(0.057)},
			ServerTypes: collect(c.serverTypes, func(t *serverType) schema.PricingServerType {
				return schema.PricingServerType{ID: t.ID, Name: t.Name, Prices: t.Prices}
			}),
			LoadBalancerTypes: collect(c.balancerTypes, func(t *balancerType) schema.PricingLoadBalancerType {
				return schema.PricingLoadBalancerType{ID: t.ID, Name: t.Name, Prices: t.Prices}
			}),
		},
	}
}
