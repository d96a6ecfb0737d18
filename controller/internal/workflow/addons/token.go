package addons

import (
	"context"
	"slices"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/kube"
)

func tellsOfRefusedToken(line string) bool {
	return mentions(line, "(unauthorized", "unable to authenticate", "token is invalid", "token you have provided is invalid",
		"token contains invalid characters", `invalid header field value for "Authorization"`)
}

// judgeToken names the CCM's pod once its token is revoked. It checks the token only as
// it starts, so until its next restart it stays ready, and only its log tells.
func (o *observer) judgeToken(ctx context.Context, v *verdict, workloads []kube.Workload) {
	rejected := o.run.workflow.options.TokenRejected
	if o.run.job.name != string(spec.AddonCCM) || rejected == nil || !rejected() || v.findings.Has(finding.AddonTokenRefused) {
		return
	}
	for _, workload := range workloads {
		// The revoked token is named with or without its pods.
		pods, _ := o.run.cluster.RunningPods(ctx, workload.Object)
		for _, pod := range pods {
			f := finding.AddonTokenRefused.Newf("%s: pod %s/%s runs with a token that Hetzner refuses", o.run.job.name, pod.Namespace, pod.Name)
			// The apply that brings a new token must not stop at this, before the pod is replaced.
			f.Node, f.Blocking = pod.Node, false
			if i := slices.IndexFunc(pod.Log, tellsOfRefusedToken); i >= 0 {
				f.Evidence = []string{pod.Log[i]}
			}
			v.add(f)
		}
	}
}
