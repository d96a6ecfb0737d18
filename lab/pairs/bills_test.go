package pairs

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
	"github.com/hkctl/hkctl/lab/scenarios"
)

var billable = []string{"server", "volume", "floating_ip", "primary_ip", "load_balancer"}

func cents(net string) float64 {
	euros, err := strconv.ParseFloat(net, 64)
	if err != nil {
		panic(err) // The stand-in wrote it.
	}
	return 100 * euros
}

// monthlyCents is what Hetzner charges for a resource. An address costs the same in every location.
func (r *run) monthlyCents(client *hcloud.Client, prices hcloud.Pricing, resource hetzner.Resource) float64 {
	ctx := r.t.Context()
	switch resource.Kind {
	case "server":
		s := must(client.Server.GetByID(ctx, resource.ID))
		price := cents(s.ServerType.Pricings[slices.IndexFunc(s.ServerType.Pricings, func(p hcloud.ServerTypeLocationPricing) bool { return p.Location.Name == s.Location.Name })].Monthly.Net)
		if resource.Backups {
			price *= 1 + cents(prices.ServerBackup.Percentage)/100/100
		}
		return price
	case "volume":
		return float64(must(client.Volume.GetByID(ctx, resource.ID)).Size) * cents(prices.Volume.PerGBMonthly.Net)
	case "floating_ip":
		return cents(prices.FloatingIPs[0].Pricings[0].Monthly.Net)
	case "primary_ip":
		if must(client.PrimaryIP.GetByID(ctx, resource.ID)).Type == hcloud.PrimaryIPTypeIPv6 {
			return 0
		}
		return cents(prices.PrimaryIPs[0].Pricings[0].Monthly.Net)
	}
	return cents(must(client.LoadBalancer.GetByID(ctx, resource.ID)).LoadBalancerType.Pricings[0].Monthly.Net)
}

// checkCost holds that whatever of the cluster's bills now is within a plan's cost, or is named by a finding.
func (r *run) checkCost(whose string, planned int64, findings []scenarios.Finding) {
	client := r.API.Client()
	prices := must(client.Pricing.Get(r.t.Context()))
	var bill float64
	var items []string
	for _, resource := range r.ours(billable...) {
		if !slices.ContainsFunc(findings, func(f scenarios.Finding) bool {
			return strings.Contains(f.Message+strings.Join(f.Evidence, " "), resource.Name)
		}) {
			price := r.monthlyCents(client, prices, resource)
			bill, items = bill+price, append(items, resource.Name+" "+strconv.Itoa(int(price)))
		}
	}
	if int64(math.Floor(bill)) > planned+1 {
		r.t.Errorf("invariant 14: %s says %d cents, and the cluster bills %.0f: %s", whose, planned, bill, strings.Join(items, ", "))
	}
}

func (r *run) checkNothingBills(listed []int64) {
	for _, resource := range r.ours(billable...) {
		if !slices.Contains(listed, resource.ID) {
			r.t.Errorf("invariant 14: %s %s is left, and is not listed", resource.Kind, resource.Name)
		}
	}
}
