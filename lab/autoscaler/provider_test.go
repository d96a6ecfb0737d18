package autoscaler_test

import (
	"encoding/base64"
	"net"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/autoscaler"
	"github.com/hkctl/hkctl/lab/hetzner"
)

const config = `{"imagesForArch": {"arm64": "hkctl/os=leapmicro"}, "nodeConfigs": {"pool": {"cloudInit": "#cloud-config"}}}`

func environment(api *hetzner.API, config, groups string) autoscaler.Environment {
	return autoscaler.Environment{
		"HCLOUD_TOKEN": []byte(api.Token()), "HCLOUD_NETWORK": []byte("mistyped"), "HKCTL_NODE_GROUPS": []byte(groups),
		"HCLOUD_CLUSTER_CONFIG": base64.StdEncoding.AppendEncode(nil, []byte(config)),
	}
}

func TestCreatesAsTheProviderDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := hetzner.New(hetzner.Options{})
		defer api.Close()
		p, err := autoscaler.Start(t.Context(), environment(api, config, "0:3:CAX21:FSN1:pool"), api.Transport())
		if err != nil {
			t.Fatal(err)
		}
		if _, err := api.Inject("failed-action"); err != nil {
			t.Fatal(err)
		}
		names, err := p.Resize(t.Context(), p.Groups[0], 3)
		synctest.Wait()
		if err == nil || len(names) != 2 || len(api.Servers()) != 2 {
			t.Fatalf("made %v with %v, and %d servers exist; want the failed one deleted", names, err, len(api.Servers()))
		}
		// A network that does not exist is silently left out.
		s := api.Servers()[0]
		if !regexp.MustCompile(`^pool-[0-9a-f]{1,16}$`).MatchString(s.Name) || s.UserData != "#cloud-config" || s.Image.OS != "leapmicro" || len(s.Private) != 0 {
			t.Errorf("got %+v", s)
		}
	})
}

func TestRefusesToStartWhereTheProviderExits(t *testing.T) {
	api := hetzner.New(hetzner.Options{})
	defer api.Close()
	for want, env := range map[string]autoscaler.Environment{
		"HCLOUD_TOKEN":          {},
		"HCLOUD_CLUSTER_CONFIG": environment(api, "{", "0:3:cx23:fsn1:pool"),
		"no node config":        environment(api, config, "0:3:cx23:fsn1:other"),
		"min:max":               environment(api, config, "pool"),
		"placement group":       environment(api, `{"nodeConfigs": {"pool": {"placementGroup": "none"}}}`, "0:3:cx23:fsn1:pool"),
	} {
		if _, err := autoscaler.Start(t.Context(), env, api.Transport()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
}

func TestASubnetMustExistAndIsUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api := hetzner.New(hetzner.Options{})
		defer api.Close()
		ranged := func(third byte, bits int) *net.IPNet {
			return &net.IPNet{IP: net.IP{10, 0, third, 0}, Mask: net.CIDRMask(bits, 32)}
		}
		_, _, err := api.Client().Network.Create(t.Context(), hcloud.NetworkCreateOpts{Name: "shared", IPRange: ranged(0, 16), Subnets: []hcloud.NetworkSubnet{
			{Type: "cloud", NetworkZone: "eu-central", IPRange: ranged(1, 24)}, {Type: "cloud", NetworkZone: "eu-central", IPRange: ranged(2, 24)},
		}})
		if err != nil {
			t.Fatal(err)
		}
		start := func(subnet string) (*autoscaler.Provider, error) {
			env := environment(api, `{"defaultSubnetIPRange": "`+subnet+`", `+config[1:], "0:3:cax21:fsn1:pool")
			env["HCLOUD_NETWORK"] = []byte("shared")
			return autoscaler.Start(t.Context(), env, api.Transport())
		}
		if _, err := start("10.0.3.0/24"); err == nil {
			t.Error("it started with a subnet that does not exist")
		}
		p, err := start("10.0.2.0/24")
		if err == nil {
			_, err = p.Resize(t.Context(), p.Groups[0], 1)
		}
		if err != nil {
			t.Fatal(err)
		}
		if private := api.Servers()[0].Private; len(private) != 1 || private[0].IP.As4()[2] != 2 {
			t.Errorf("got %+v", private)
		}
	})
}
