package addons

import (
	"context"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

// gatewayManifest names the manifest of the Gateway that hkctl applies, so that it is pruned like any other.
const gatewayManifest = "hkctl:gateway"

func gatewayRequest(gateway *catalogue.Gateway) kube.ManifestRequest {
	return kube.ManifestRequest{Name: gatewayManifest, YAML: gateway.Manifest, Fingerprint: digest(string(gateway.Manifest))}
}

// wantedManifests are the user's and hkctl's own.
func wantedManifests(c *spec.Cluster, facts catalogue.Facts) []kube.ManifestRequest {
	requests := manifestRequests(c)
	for _, release := range catalogue.Releases(c, facts) {
		if release.Gateway != nil {
			requests = append(requests, gatewayRequest(release.Gateway))
		}
	}
	return requests
}

// gatewayJob applies a release's Gateway, and watches its Service and load balancer as those of an ingress controller.
func gatewayJob(provider catalogue.Release, serviceLB bool) job {
	request := gatewayRequest(provider.Gateway)
	watched := catalogue.Release{
		Name: provider.Name, Chart: provider.Chart, Addon: true, Ingress: provider.Balanced(),
		Gateway: provider.Gateway, Indirect: []kube.Object{provider.Gateway.Service},
	}
	return job{
		key: manifestKey(request.Name), name: provider.Name + "-gateway", listed: true, fingerprint: digest(request.Fingerprint, strconv.FormatBool(serviceLB)),
		run: func(ctx context.Context, r *run) {
			r.keep(ctx, manifestInstaller{r, request}, newObserver(r, watched, serviceLB))
		},
	}
}

// judgeGateway waits only for an add-on's Gateway, and only until it is taken up. A listener may lack its
// certificate until DNS has the load balancer's address, which the operator learns when the apply ends.
func (o *observer) judgeGateway(v *verdict, gateway kube.Gateway, missing []kube.Object, podsReady bool) {
	name := gateway.String()
	if len(gateway.Faults) > 0 && o.lasted(name+" faults") >= bootGrace {
		f := finding.GatewayFaulty.Newf("%s: %s does not serve all its listeners: %s", o.run.job.name, name, gateway.Faults[0])
		f.Evidence = slices.Clone(gateway.Faults)
		v.add(f)
	}
	lacks := "no controller of the class " + gateway.Class + " has taken up " + name
	if own := o.release.Gateway; gateway.Seen && (own == nil || !slices.Contains(missing, own.Service)) {
		return
	} else if gateway.Seen {
		lacks = name + " has no Service"
	}
	if o.release.Addon {
		v.waitFor("%s", lacks)
	}
	if !podsReady {
		return
	}
	lasted := o.lasted(name + " unserved")
	f := finding.GatewayUnserved.Newf("%s: %s", o.run.job.name, lacks)
	switch {
	case lasted < bootGrace:
	case o.release.Addon:
		f.Blocking = lasted >= addressGrace
		v.add(f)
	default:
		v.add(warning(f))
	}
}

// mayAbandonGateways reports whether Cilium may have left Services that nothing else would delete.
func mayAbandonGateways(c *spec.Cluster) bool {
	return c.AddonEnabled(spec.AddonCilium) && c.AddonManaged(spec.AddonCilium) && c.GatewayProvider() != spec.AddonCilium
}

// abandonedJob must come after Cilium's upgrade, since until then its operator would make each Service anew.
func abandonedJob() job {
	return job{key: "abandoned", name: "Cilium's former Gateways", fingerprint: "abandoned", run: func(ctx context.Context, r *run) {
		sweep := func(ctx context.Context) error {
			return r.withApproval(ctx, "delete the Services of Gateways that Cilium no longer serves", func(approval kube.Approval) error {
				return r.cluster.DeleteAbandonedServices(ctx, approval)
			})
		}
		if r.awaitJobs(ctx, r.job.after...) && r.persist(ctx, "removing their Services", installTimeout, sweep) {
			r.report(state{ready: true})
		}
	}}
}
