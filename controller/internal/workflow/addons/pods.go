package addons

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/kube"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// add skips nil, which stands for "too early to say".
func (v *verdict) add(f *hkctlv1.Finding) {
	if f != nil {
		v.findings = append(v.findings, f)
	}
}

// addUnschedulable keeps one finding for all of an add-on's pods that fit nowhere. Each
// has its own grace, so they would otherwise show as an error and a warning side by side.
func (v *verdict) addUnschedulable(f *hkctlv1.Finding) {
	i := slices.IndexFunc(v.findings, finding.AddonUnschedulable.Is)
	if i < 0 {
		v.add(f)
		return
	}
	kept, other := v.findings[i], f
	if other.GetSeverity() > kept.GetSeverity() {
		kept, other = other, kept
	}
	kept.Evidence = append(kept.Evidence, other.GetEvidence()...)
	v.findings[i] = kept
}

// warning marks a finding as one that waiting may still cure.
func warning(f *hkctlv1.Finding) *hkctlv1.Finding {
	f.Severity, f.Blocking = hkctlv1.Severity_SEVERITY_WARNING, false
	return f
}

func (o *observer) judgeWorkload(v *verdict, w kube.Workload) {
	wanted := w.Desired
	if w.Kind == "DaemonSet" {
		// A node that is down has a finding of its own, and its pod can go nowhere else.
		wanted -= w.OnDownNodes
	}
	if w.Ready >= wanted && !w.RollingOut {
		return
	}
	summary := fmt.Sprintf("%s has %d of %d pods ready", w.Name, w.Ready, w.Desired)
	if w.Ready >= wanted {
		summary = w.Name + " is replacing its pods"
	}
	if i := slices.IndexFunc(w.Pods, func(p kube.Pod) bool { return p.Reason != kube.PodStarting }); i >= 0 {
		summary += fmt.Sprintf(" (%s)", w.Pods[i].Reason)
	}
	v.waitFor("%s", summary)

	if w.Failure != "" {
		v.add(o.cannotCreate(w.String(), "pods of "+w.String(), w.Failure))
	}
	var named []kube.PodReason
	for _, pod := range w.Pods {
		v.pods = append(v.pods, fmt.Sprintf("pod %s/%s: %s", pod.Namespace, pod.Name, cmp.Or(pod.Message, string(pod.Reason))))
		switch f := o.judgePod(pod); {
		case f == nil:
		case pod.Reason == kube.PodUnschedulable:
			v.addUnschedulable(f)
		case !slices.Contains(named, pod.Reason): // One pod stands for all of a workload's that fail alike.
			named = append(named, pod.Reason)
			v.add(f)
		}
	}
}

func (o *observer) judgePod(pod kube.Pod) *hkctlv1.Finding {
	name := "pod " + pod.Namespace + "/" + pod.Name
	switch pod.Reason {
	case kube.PodUnschedulable:
		return o.unschedulable(name, pod)
	case kube.PodImagePull:
		return o.cannotPull(name, pod)
	case kube.PodCrashing:
		return o.crashing(name, pod)
	case kube.PodMisconfigured:
		return o.cannotCreate(name, name, pod.Message)
	default:
		return nil
	}
}

func (o *observer) unschedulable(name string, pod kube.Pod) *hkctlv1.Finding {
	lasted := o.lasted(name + " unschedulable")
	// The scheduler had its chance if the nodes were there before the pod.
	settled := o.nodes.settledFor(o.now, schedulerGrace) || !o.nodes.settledAt.IsZero() && pod.Created.After(o.nodes.settledAt)
	if lasted < faultGrace || !settled && !o.wasReady && lasted < deadline {
		return nil
	}
	f := finding.AddonUnschedulable.Newf("%s: %s cannot be scheduled: %s", o.run.job.name, name, pod.Message)
	f.Evidence = []string{name + ": " + pod.Message}
	// A claim is bound once its storage add-on runs and has made the volume.
	awaitsVolume := mentions(pod.Message, "PersistentVolumeClaim")
	if (!settled || o.nodes.elastic || awaitsVolume) && lasted < deadline {
		return warning(f)
	}
	// A node that was away for long, as for a resize, may be about to take it.
	f.Blocking = settled
	return f
}

func (o *observer) cannotPull(name string, pod kube.Pod) *hkctlv1.Finding {
	lasted := o.lasted(name + " pull")
	var f *hkctlv1.Finding
	// The container runtime gives its reason only as text.
	switch {
	case mentions(pod.Message, "not found", "manifest unknown", "invalid reference", "InvalidImageName", "pull access denied",
		"no match for platform", "401 unauthorized", "ErrImageNeverPull"):
		f = finding.AddonImageInvalid.Newf("%s: the image %s of %s cannot be pulled", o.run.job.name, pod.Image, name)
	case lasted >= faultGrace:
		f = finding.AddonRegistryUnreachable.Newf("%s: node %s cannot pull the image %s from %s", o.run.job.name, pod.Node, pod.Image, registryOf(pod.Image))
		f.Blocking = lasted >= persistentAfter
	default:
		return nil
	}
	f.Node, f.Evidence = pod.Node, []string{name + ": " + pod.Message}
	return f
}

func registryOf(image string) string {
	if host, _, ok := strings.Cut(image, "/"); ok && (strings.ContainsAny(host, ".:") || host == "localhost") {
		return host
	}
	return "docker.io"
}

// crashLoop is the number of restarts that a slow start of DNS or a peer no longer explains.
const crashLoop = 3

func (o *observer) crashing(name string, pod kube.Pod) *hkctlv1.Finding {
	lasted := o.lasted(name + " crash")
	refusal := slices.IndexFunc(pod.Log, tellsOfRefusedToken)
	var f *hkctlv1.Finding
	switch {
	case refusal >= 0 && o.release.Secret != "":
		f = finding.AddonTokenRefused.Newf("%s: %s exits because Hetzner refuses its token", o.run.job.name, name)
		f.Evidence = []string{pod.Log[refusal]}
	case lasted >= faultGrace && (o.pastBoot(pod) || o.release.Bootstrap && pod.Restarts >= crashLoop):
		f = finding.AddonCrashing.Newf("%s: container %s of %s exits with status %d", o.run.job.name, pod.Container, name, pod.ExitCode)
		f.Blocking = lasted >= persistentAfter && pod.Restarts >= crashLoop
		f.Evidence = append([]string{pod.Message}, pod.Log...)
	default:
		return nil
	}
	f.Node = pod.Node
	return f
}

// pastBoot reports whether the cluster has had the time to give a pod what it needs.
func (o *observer) pastBoot(pod kube.Pod) bool {
	return o.wasReady || o.nodes.settledFor(o.now, bootGrace) || pod.Restarts >= crashLoop && o.nodes.settledFor(o.now, schedulerGrace)
}

func (o *observer) cannotCreate(key, what, message string) *hkctlv1.Finding {
	// What it lacks may be on its way from another chart or manifest.
	if !o.wasReady && o.run.othersAtWork() && o.now.Sub(o.progressAt) < bootGrace {
		return nil
	}
	lasted := o.lasted(key + " create")
	if lasted < faultGrace {
		return nil
	}
	f := finding.AddonMisconfigured.Newf("%s: %s cannot be started: %s", o.run.job.name, what, message)
	f.Evidence, f.Blocking = []string{message}, lasted >= persistentAfter
	return f
}

func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, strings.ToLower(phrase)) })
}
