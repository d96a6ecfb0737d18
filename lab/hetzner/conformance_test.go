package hetzner_test

import (
	"bytes"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/lab/hetzner"
)

const specVariable = "HKCTL_HCLOUD_OPENAPI"

func TestRequestsAndRepliesMatchTheOpenAPISpec(t *testing.T) {
	if os.Getenv(specVariable) == "" {
		t.Skip("set " + specVariable + " to the OpenAPI file of Hetzner's API")
	}
	spec, err := openapi3.NewLoader().LoadFromFile(os.Getenv(specVariable))
	if err != nil {
		t.Fatal(err)
	}
	overlayLaterChanges(spec)
	p := newProject(t, hetzner.Options{})
	checker := &conformance{t: t, spec: spec, api: p.api.Transport(), seen: map[string]bool{}}
	p.Client = clientOf(p.api.Token(), checker)
	tour(p)
	if t.Logf("checked %d operations", len(checker.seen)); len(checker.seen) < 70 {
		t.Errorf("the tour reached only %d operations", len(checker.seen))
	}
}

// overlayLaterChanges adds what Hetzner has changed since the spec of February 2026.
func overlayLaterChanges(spec *openapi3.T) {
	named := func(name string) *openapi3.Schema { return spec.Components.Schemas[name].Value }
	remove := func(s *openapi3.Schema, field string) {
		s.Required = slices.DeleteFunc(s.Required, func(name string) bool { return name == field })
		s.Properties[field] = openapi3.NewSchemaRef("", &openapi3.Schema{Not: openapi3.NewSchemaRef("", &openapi3.Schema{Nullable: true})})
	}
	remove(named("server"), "datacenter")
	for _, name := range []string{"image", "server_type", "load_balancer_type"} {
		remove(named(name), "deprecated")
	}
	offer := named("server_type_location")
	offer.Required = append(offer.Required, "available", "recommended")
	for _, ref := range spec.Components.Schemas {
		for _, key := range []string{"primary_ip", "primary_ips"} {
			if property := ref.Value.Properties[key]; property != nil {
				ip := property.Value
				if ip.Items != nil {
					ip = ip.Items.Value
				}
				remove(ip, "datacenter")
				ip.Properties["assignee_type"].Value.Enum = []any{"server", "load_balancer", "unassigned"}
			}
		}
	}
	named("create_primary_ip_request").Required = []string{"name", "type"}
	deletion := spec.Paths.Find("/load_balancers/{id}").Delete.Responses
	deletion.Set("201", spec.Paths.Find("/servers/{id}").Delete.Responses.Value("200"))
	deletion.Delete("204")

	// Where the spec asks for an ID as a string, Hetzner's own SDK sends a number.
	create := named("create_server_request")
	for _, idOrName := range []*openapi3.SchemaRef{
		create.Properties["image"], create.Properties["ssh_keys"].Value.Items, named("rebuild_server_from_image_request").Properties["image"],
	} {
		idOrName.Value.Type = nil
	}
}

// conformance is a transport that checks all that passes through it.
type conformance struct {
	t    *testing.T
	spec *openapi3.T
	api  http.RoundTripper
	seen map[string]bool
}

var pathNumber = regexp.MustCompile(`/\d+`)

func (c *conformance) RoundTrip(r *http.Request) (*http.Response, error) {
	path := pathNumber.ReplaceAllString(strings.TrimPrefix(r.URL.Path, "/v1"), "/{id}")
	name, operation := r.Method+" "+path, c.spec.Paths.Find(path).GetOperation(r.Method)
	c.seen[name] = true
	if r.Body != nil && operation.RequestBody != nil {
		r.Body = c.check("request of "+name, operation.RequestBody.Value.Content, r.Body)
	}
	response, err := c.api.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	status := strconv.Itoa(response.StatusCode)
	if response.StatusCode >= http.StatusBadRequest {
		status = status[:1] + "xx"
	}
	if described := operation.Responses.Value(status); described == nil {
		c.t.Errorf("%s: the spec has no status %s", name, status)
	} else if response.StatusCode != http.StatusNoContent {
		response.Body = c.check("reply to "+name, described.Value.Content, response.Body)
	}
	return response, nil
}

func (c *conformance) check(what string, content openapi3.Content, body io.Reader) io.ReadCloser {
	data, err := io.ReadAll(body)
	var value any
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err == nil {
		short := openapi3.SetSchemaErrorMessageCustomizer(func(e *openapi3.SchemaError) string { return strings.Join(e.JSONPointer(), ".") + ": " + e.Reason })
		err = content.Get("application/json").Schema.Value.VisitJSON(value, openapi3.MultiErrors(), short)
	}
	if err != nil {
		c.t.Errorf("%s: %v", what, err)
	}
	return io.NopCloser(bytes.NewReader(data))
}

// tour uses every kind of resource, from creation to deletion.
func tour(p project) {
	ctx := p.t.Context()
	ok(p.Pricing.Get(ctx))
	ok(p.Location.GetByID(ctx, 1))
	ok(p.Location.List(ctx, hcloud.LocationListOpts{}))
	ok(p.ServerType.List(ctx, hcloud.ServerTypeListOpts{}))
	ok(p.LoadBalancerType.List(ctx, hcloud.LoadBalancerTypeListOpts{}))
	images := ok(p.Image.List(ctx, hcloud.ImageListOpts{Type: []hcloud.ImageType{"snapshot"}, Architecture: []hcloud.Architecture{"x86"}}))

	n := p.network("net")
	key := ok(p.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: "key", PublicKey: publicKey()}))
	p.refused(hcloud.ErrorCodeUniquenessError, errOf(p.SSHKey.Create(ctx, hcloud.SSHKeyCreateOpts{Name: "same", PublicKey: publicKey()})))
	group := ok(p.PlacementGroup.Create(ctx, hcloud.PlacementGroupCreateOpts{Name: "group", Type: "spread"})).PlacementGroup
	firewall := ok(p.Firewall.Create(ctx, hcloud.FirewallCreateOpts{Name: "wall", Rules: []hcloud.FirewallRule{tcpIn("443")}})).Firewall
	s := p.server("full", in(n), labelled(map[string]string{"web": "yes"}), func(o *hcloud.ServerCreateOpts) {
		o.Image, o.SSHKeys, o.PlacementGroup = images[0], []*hcloud.SSHKey{key}, group
		o.Firewalls = []*hcloud.ServerCreateFirewall{{Firewall: *firewall}}
	})
	private := p.server("private", in(n), func(o *hcloud.ServerCreateOpts) { o.PublicNet = &hcloud.ServerCreatePublicNet{} })

	web := []hcloud.FirewallResource{{Type: "label_selector", LabelSelector: &hcloud.FirewallResourceLabelSelector{Selector: "web"}}}
	p.wait(ok(p.Firewall.SetRules(ctx, firewall, hcloud.FirewallSetRulesOpts{Rules: []hcloud.FirewallRule{tcpIn("80-90")}}))...)
	p.wait(ok(p.Firewall.ApplyResources(ctx, firewall, web))...)
	ok(p.Firewall.List(ctx, hcloud.FirewallListOpts{}))
	p.wait(ok(p.Firewall.RemoveResources(ctx, firewall, web))...)

	route := hcloud.NetworkRoute{Destination: cidr("0.0.0.0/0"), Gateway: s.PrivateNet[0].IP}
	p.wait(ok(p.Network.AddSubnet(ctx, n, hcloud.NetworkAddSubnetOpts{Subnet: subnet("10.0.1.0/24")})))
	p.wait(ok(p.Network.AddRoute(ctx, n, hcloud.NetworkAddRouteOpts{Route: route})))
	ok(p.Network.List(ctx, hcloud.NetworkListOpts{}))
	p.wait(ok(p.Network.DeleteRoute(ctx, n, hcloud.NetworkDeleteRouteOpts{Route: route})))
	p.wait(ok(p.Network.DeleteSubnet(ctx, n, hcloud.NetworkDeleteSubnetOpts{Subnet: subnet("10.0.1.0/24")})))
	p.wait(ok(p.Network.ChangeIPRange(ctx, n, hcloud.NetworkChangeIPRangeOpts{IPRange: cidr("10.0.0.0/15")})))

	tourServer(p, s, n)
	tourAttachments(p, s)
	tourLoadBalancer(p, s, n)
	ok(p.SSHKey.List(ctx, hcloud.SSHKeyListOpts{}))
	ok(p.PlacementGroup.List(ctx, hcloud.PlacementGroupListOpts{}))
	p.wait(ok(p.Server.DeleteWithResult(ctx, s)).Action, ok(p.Server.DeleteWithResult(ctx, private)).Action)
	p.check(last(p.Firewall.Delete(ctx, firewall)))
	p.check(last(p.PlacementGroup.Delete(ctx, group)))
	p.check(last(p.SSHKey.Delete(ctx, key)))
	p.check(last(p.Network.Delete(ctx, n)))
	if left := p.api.Resources(); len(left) > 0 {
		p.t.Errorf("the tour left %v", left)
	}
}

func tourServer(p project, s *hcloud.Server, n *hcloud.Network) {
	ctx := p.t.Context()
	ok(p.Server.Update(ctx, s, hcloud.ServerUpdateOpts{Name: "renamed"}))
	p.wait(ok(p.Server.EnableBackup(ctx, s, "")))
	p.wait(ok(p.Server.Reboot(ctx, s)))
	p.wait(ok(p.Server.Reset(ctx, s)))
	p.wait(ok(p.Server.Shutdown(ctx, s)))
	p.wait(ok(p.Server.ChangeType(ctx, s, hcloud.ServerChangeTypeOpts{ServerType: &hcloud.ServerType{Name: "cx33"}})))
	p.wait(ok(p.Server.DetachFromNetwork(ctx, s, hcloud.ServerDetachFromNetworkOpts{Network: n})))
	p.wait(ok(p.Server.AttachToNetwork(ctx, s, hcloud.ServerAttachToNetworkOpts{Network: n, IP: net.ParseIP("10.0.0.50")})))
	p.wait(ok(p.Server.ChangeAliasIPs(ctx, s, hcloud.ServerChangeAliasIPsOpts{Network: n, AliasIPs: []net.IP{net.ParseIP("10.0.0.51")}})))
	p.wait(ok(p.Server.RequestConsole(ctx, s)).Action)
	snapshot := ok(p.Server.CreateImage(ctx, s, &hcloud.ServerCreateImageOpts{Type: "snapshot", Description: new("copy")}))
	p.wait(snapshot.Action)
	p.wait(ok(p.Server.RebuildWithResult(ctx, s, hcloud.ServerRebuildOpts{Image: snapshot.Image})).Action)
	ok(p.Image.Update(ctx, snapshot.Image, hcloud.ImageUpdateOpts{Labels: map[string]string{"kept": "no"}}))
	p.check(last(p.Image.Delete(ctx, snapshot.Image)))
	ok(p.Server.List(ctx, hcloud.ServerListOpts{}))
	ok(p.Server.Action.List(ctx, hcloud.ActionListOpts{}))
}

func tourAttachments(p project, s *hcloud.Server) {
	ctx := p.t.Context()
	volume := ok(p.Volume.Create(ctx, hcloud.VolumeCreateOpts{Name: "data", Size: 10, Location: &hcloud.Location{Name: "fsn1"}, Format: new("xfs")}))
	p.wait(volume.Action)
	p.wait(ok(p.Volume.Attach(ctx, volume.Volume, s)))
	p.wait(ok(p.Volume.Resize(ctx, volume.Volume, 20)))
	ok(p.Volume.List(ctx, hcloud.VolumeListOpts{}))
	p.wait(ok(p.Volume.Detach(ctx, volume.Volume)))
	p.check(last(p.Volume.Delete(ctx, volume.Volume)))

	floating := ok(p.FloatingIP.Create(ctx, hcloud.FloatingIPCreateOpts{Type: "ipv4", HomeLocation: s.Location})).FloatingIP
	p.wait(ok(p.FloatingIP.Assign(ctx, floating, s)))
	p.wait(ok(p.FloatingIP.ChangeDNSPtr(ctx, floating, floating.IP.String(), new("mail.example.com"))))
	ok(p.FloatingIP.List(ctx, hcloud.FloatingIPListOpts{}))
	p.refused("must_be_unassigned", last(p.FloatingIP.Delete(ctx, floating)))
	p.wait(ok(p.FloatingIP.Unassign(ctx, floating)))
	p.check(last(p.FloatingIP.Delete(ctx, floating)))

	p.wait(ok(p.Server.ChangeDNSPtr(ctx, s, s.PublicNet.IPv4.IP.String(), new("node.example.com"))))
	if got := ok(p.Server.GetByID(ctx, s.ID)).PublicNet.IPv4.DNSPtr; got != "node.example.com" {
		p.t.Errorf("the reverse name is %q", got)
	}
	primary := ok(p.PrimaryIP.Create(ctx, hcloud.PrimaryIPCreateOpts{Name: "kept", Type: "ipv4", Location: "fsn1"})).PrimaryIP
	p.wait(ok(p.Server.Poweroff(ctx, s)))
	p.wait(ok(p.PrimaryIP.Unassign(ctx, s.PublicNet.IPv4.ID)))
	p.check(last(p.PrimaryIP.Delete(ctx, &hcloud.PrimaryIP{ID: s.PublicNet.IPv4.ID})))
	p.wait(ok(p.PrimaryIP.Assign(ctx, hcloud.PrimaryIPAssignOpts{ID: primary.ID, AssigneeID: s.ID, AssigneeType: "server"})))
	ok(p.PrimaryIP.Update(ctx, primary, hcloud.PrimaryIPUpdateOpts{AutoDelete: new(true)}))
	ok(p.PrimaryIP.List(ctx, hcloud.PrimaryIPListOpts{}))
	p.wait(ok(p.Server.Poweron(ctx, s)))
}

func tourLoadBalancer(p project, s *hcloud.Server, n *hcloud.Network) {
	ctx := p.t.Context()
	made := ok(p.LoadBalancer.Create(ctx, hcloud.LoadBalancerCreateOpts{Name: "lb", LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb11"}, NetworkZone: "eu-central"}))
	p.wait(made.Action)
	lb := made.LoadBalancer
	p.wait(ok(p.LoadBalancer.AttachToNetwork(ctx, lb, hcloud.LoadBalancerAttachToNetworkOpts{Network: n})))
	p.wait(ok(p.LoadBalancer.AddService(ctx, lb, hcloud.LoadBalancerAddServiceOpts{
		Protocol: "tcp", ListenPort: new(443), DestinationPort: new(6443), Proxyprotocol: new(false),
		HealthCheck: &hcloud.LoadBalancerAddServiceOptsHealthCheck{Protocol: "tcp", Port: new(6443), Interval: new(15 * time.Second), Timeout: new(time.Second), Retries: new(3)},
	})))
	p.wait(ok(p.LoadBalancer.UpdateService(ctx, lb, 443, hcloud.LoadBalancerUpdateServiceOpts{DestinationPort: new(7443)})))
	p.wait(ok(p.LoadBalancer.AddServerTarget(ctx, lb, hcloud.LoadBalancerAddServerTargetOpts{Server: s})))
	p.wait(ok(p.LoadBalancer.AddLabelSelectorTarget(ctx, lb, hcloud.LoadBalancerAddLabelSelectorTargetOpts{Selector: "web", UsePrivateIP: new(true)})))
	p.wait(ok(p.LoadBalancer.ChangeType(ctx, lb, hcloud.LoadBalancerChangeTypeOpts{LoadBalancerType: &hcloud.LoadBalancerType{Name: "lb21"}})))
	ok(p.LoadBalancer.List(ctx, hcloud.LoadBalancerListOpts{}))
	p.wait(ok(p.LoadBalancer.RemoveServerTarget(ctx, lb, s)))
	p.wait(ok(p.LoadBalancer.DisablePublicInterface(ctx, lb)))
	p.wait(ok(p.LoadBalancer.DeleteService(ctx, lb, 443)))
	p.wait(ok(p.LoadBalancer.DeleteWithResult(ctx, lb)).Action)
}
