package addons

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/base/sleep"
	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/controller/pins"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

func secretKey(name string) string             { return "secret/" + name }
func releaseKey(namespace, name string) string { return "release/" + namespace + "/" + name }
func manifestKey(name string) string           { return "manifest/" + name }

// digest fits a label's value.
func digest(parts ...string) string {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

func factsOf(r *hkctlv1.Record, revision *hkctlv1.Revision) catalogue.Facts {
	return catalogue.Facts{
		ClusterID: r.GetClusterId(), K3sVersion: revision.GetK3S().GetVersion(),
		HetznerEndpoint: r.GetEndpoints().GetHetzner(), ChartMirror: r.GetEndpoints().GetChartMirror(),
	}
}

// plan lists the jobs that the inputs ask for.
func (w *Workflow) plan(in Inputs) []job {
	var revision *hkctlv1.Revision
	if all := in.Record.GetRevisions(); len(all) > 0 {
		revision = all[len(all)-1]
	}
	facts := factsOf(in.Record, revision)
	releases := catalogue.Releases(in.Spec, facts)
	keysOf := func(addons []spec.AddonName) (keys []string) {
		for _, r := range releases {
			for _, name := range addons {
				if r.Addon && r.Name == string(name) {
					keys = append(keys, releaseKey(r.Namespace, r.Name))
				}
			}
		}
		return keys
	}

	jobs := []job{hetznerSecretJob(in), w.autoscalerSecretJob(in, facts, revision), passphraseJob(in.Spec)}
	for _, release := range releases {
		next := w.releaseJob(release, facts.K3sVersion, in.Spec.ServiceLB())
		if revision.GetPlannedBy() != w.options.Version && release.Addon && release.Managed && !release.BuiltIn() {
			next = inherit(next, release, in.Spec.ServiceLB())
		}
		next.after = keysOf(release.After)
		if release.Secret != "" {
			next.after = append(next.after, secretKey(release.Secret))
		}
		jobs = append(jobs, next)
		if release.Gateway != nil {
			next = gatewayJob(release, in.Spec.ServiceLB())
			next.after = keysOf(catalogue.Foundation(in.Spec))
			jobs = append(jobs, next)
		}
	}
	if mayAbandonGateways(in.Spec) {
		next := abandonedJob()
		next.after = keysOf([]spec.AddonName{spec.AddonCilium})
		jobs = append(jobs, next)
	}
	if dns, deployed := catalogue.CoreDNS(in.Spec); deployed {
		next := w.releaseJob(dns, facts.K3sVersion, false)
		next.key = "k3s/" + dns.Name // A chart of the user's may have the name.
		jobs = append(jobs, next)
	}
	// A chart may need a manifest's Secret, and a manifest a chart's kinds, so neither waits for the other.
	for _, manifest := range w.manifests.of(in.Spec) {
		next := manifestJob(manifest)
		if in.Spec.Network.CNI != spec.NoCNI {
			next.after = keysOf(catalogue.Foundation(in.Spec))
		}
		jobs = append(jobs, next)
	}
	jobs = append(jobs, metricsJobs(in, revision)...)
	if in.Spec.AddonEnabled(spec.AddonAutoscaler) {
		jobs = append(jobs, minimumJob(in))
	}
	return append(jobs, pruneJob(in.Spec, jobs, releases))
}

func (w *Workflow) releaseJob(release catalogue.Release, k3sVersion string, serviceLB bool) job {
	j := job{key: releaseKey(release.Namespace, release.Name), name: release.Name, version: release.Chart.Version, listed: true}
	request, err := releaseRequest(release)
	switch {
	case !release.Managed:
		j.version, j.fingerprint = "", "handed over"
		j.run = func(_ context.Context, r *run) { r.report(state{ready: true, detail: "handed over"}) }
	case release.BuiltIn():
		j.version, j.fingerprint = k3sVersion, "built in"
		j.run = func(ctx context.Context, r *run) { r.watch(ctx, newObserver(r, release, serviceLB)) }
	case err != nil:
		return failedJob(j, finding.AddonRejected.Errorf("the values of %s cannot be encoded: %v", release.Name, err))
	default:
		j.fingerprint = digest(request.Fingerprint, release.Chart.Repository, release.Chart.Username, release.Chart.Password, strconv.FormatBool(serviceLB))
		j.run = func(ctx context.Context, r *run) {
			r.keep(ctx, releaseInstaller{r, request}, newObserver(r, release, serviceLB))
		}
	}
	return j
}

func releaseRequest(release catalogue.Release) (kube.ReleaseRequest, error) {
	values, err := json.Marshal(release.Values)
	// The repository is left out, so that a new mirror or password upgrades nothing.
	parts := []string{release.Chart.Name, release.Chart.Version, string(values)}
	if release.Kinds.Gateway.Oldest != "" {
		parts = append(parts, pins.GatewayVersion)
	}
	return kube.ReleaseRequest{
		Namespace: release.Namespace, Name: release.Name, Chart: release.Chart, Kinds: release.Kinds, Values: values,
		Fingerprint: digest(parts...),
	}, err
}

// manifestCache spares each pass a copy and a hash of every manifest. Only the supervisor uses it.
type manifestCache struct {
	manifests []spec.Manifest
	requests  []kube.ManifestRequest
}

func (m *manifestCache) of(c *spec.Cluster) []kube.ManifestRequest {
	if !slices.Equal(m.manifests, c.Manifests) {
		m.requests = manifestRequests(c)
	}
	m.manifests = slices.Clone(c.Manifests) // Strings that share their memory compare at once.
	return m.requests
}

func manifestRequests(c *spec.Cluster) (requests []kube.ManifestRequest) {
	for _, manifest := range c.Manifests {
		requests = append(requests, kube.ManifestRequest{Name: manifest.Name, YAML: []byte(manifest.Content), Fingerprint: digest(manifest.Content)})
	}
	return requests
}

func manifestJob(request kube.ManifestRequest) job {
	return job{
		key: manifestKey(request.Name), name: request.Name, listed: true, fingerprint: request.Fingerprint,
		run: func(ctx context.Context, r *run) {
			r.keep(ctx, manifestInstaller{r, request}, newObserver(r, catalogue.Release{}, false))
		},
	}
}

// failedJob only reports why the job cannot be done with these inputs.
func failedJob(j job, err error) job {
	j.fingerprint = digest("failed", err.Error())
	j.run = func(ctx context.Context, r *run) {
		found := cloned(finding.In(err))
		r.report(state{detail: err.Error(), findings: found})
		if len(found) == 0 && sleep.For(ctx, deadline) {
			r.report(state{detail: err.Error(), findings: finding.List{finding.AddonNotReady.Newf("%s is not ready: %v", j.name, err)}})
		}
	}
	return j
}
