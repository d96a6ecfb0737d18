package kubemodel

import (
	"context"
	"crypto/rand"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
)

// crashBackoff is how soon a container that exited is started again.
const crashBackoff = 3 * time.Second

type podTemplate struct {
	Image string
	// NoSuchImage is set for an image that no registry has.
	NoSuchImage  bool
	Tolerations  []toleration
	NodeSelector map[string]string
	NodeTerms    []nodeTerm
	HostNetwork  bool
	// Secret is the one in its namespace that it cannot start without.
	Secret string
	Env    map[string]string
	Args   []string
	// Role is set for a program that the model runs.
	Role role
	// Revision stands for every other setting, and RestartMark for the annotation that rolls pods.
	Revision, RestartMark string
}

type role string

const (
	roleCCM        role = "ccm"
	roleCNI        role = "cni"
	roleAutoscaler role = "autoscaler"
)

type workload struct {
	Object   kube.Object
	Template podTemplate
	Replicas int
	Pods     []*pod
	// HasRun is set once any of its pods has had its image. A CNI's files stay on the nodes from then on.
	HasRun bool
}

type pod struct {
	kube.Pod
	Ready bool
	// Started is set while its container runs, and Pulled once the image is on the node.
	Started, Pulled bool
	Exited          time.Time
	// SecretData is its Secret as it was when the container started.
	SecretData map[string][]byte
}

func deployment(namespace, name string) kube.Object {
	return kube.Object{APIVersion: "apps/v1", Kind: "Deployment", Namespace: namespace, Name: name}
}

func isWorkload(o kube.Object) bool {
	return o.Kind == "Deployment" || o.Kind == "DaemonSet" || o.Kind == "StatefulSet"
}

func (c *Cluster) setWorkload(object kube.Object, template podTemplate, replicas int) {
	w := c.Workloads[object.String()]
	if w == nil {
		w = &workload{Object: object}
		c.Workloads[object.String()] = w
	}
	if template.RestartMark = w.Template.RestartMark; !reflect.DeepEqual(w.Template, template) {
		w.Template, w.Pods = template, nil
	}
	w.Replicas = replicas
}

func (c *Cluster) runWorkloads() {
	for _, w := range c.Workloads {
		w.Pods = slices.DeleteFunc(w.Pods[:min(len(w.Pods), w.Replicas)], func(p *pod) bool { return c.evicts(w, p) })
		for len(w.Pods) < w.Replicas {
			name := w.Object.Name + "-" + strings.ToLower(rand.Text()[:5])
			w.Pods = append(w.Pods, &pod{Pod: kube.Pod{
				Namespace: w.Object.Namespace, Name: name, Created: time.Now(), Container: w.Object.Name, Image: w.Template.Image,
			}})
		}
		for _, p := range w.Pods {
			if p.Node == "" {
				c.schedule(w, p)
			}
			if n := c.Nodes[p.Node]; n != nil && n.Down.IsZero() && n.kubelet != nil {
				c.runPod(w, p, n)
			}
		}
	}
}

func (c *Cluster) evicts(w *workload, p *pod) bool {
	n := c.Nodes[p.Node]
	switch {
	case p.Node == "":
		return false
	case n == nil, c.faults.Unschedulable[w.Object.Name]:
		return true
	default:
		return !n.Down.IsZero() && time.Since(n.Down) > w.Template.evictionDelay()
	}
}

// runPod is the kubelet's part.
func (c *Cluster) runPod(w *workload, p *pod, n *node) {
	if c.faults.Crashing[w.Object.Name] && p.Started {
		p.exit(2, "panic: runtime error: invalid memory address or nil pointer dereference")
	}
	if p.Started && !p.Ready && failsProbes(w, n) {
		p.exit(2, "Liveness probe failed: read: connection reset by peer")
	}
	if c.faults.BadImage[w.Object.Name] {
		p.Started, p.Ready, p.Pulled = false, false, false
	}
	if p.Started || time.Since(p.Exited) < crashBackoff {
		return
	}
	secret, hasSecret := c.Secrets[key(w.Object.Namespace, w.Template.Secret)]
	switch pullErr := c.pull(w, p, n); {
	case !w.Template.HostNetwork && !n.Node.Ready:
		p.Reason, p.Message = kube.PodStarting, "network is not ready: "+n.Node.ReadyMessage
	case pullErr != nil:
		p.Reason, p.Message = kube.PodImagePull, fmt.Sprintf("Back-off pulling image %q: ErrImagePull: failed to pull and unpack image %[1]q: %v", p.Image, pullErr)
	case w.Template.Secret != "" && !hasSecret:
		p.Reason, p.Message = kube.PodMisconfigured, fmt.Sprintf("secret %q not found", w.Template.Secret)
	default:
		p.Started, p.SecretData = true, secret.Data
		// A program that the model runs is ready once it says so.
		p.Ready = w.Template.Role != roleCCM && w.Template.Role != roleAutoscaler && !c.faults.Crashing[w.Object.Name] && !failsProbes(w, n)
		if p.Restarts == 0 {
			p.Reason, p.Message = kube.PodStarting, ""
		}
		c.changed.Notify()
	}
}

// failsProbes is true of the CSI driver under k3s's SELinux policy alone.
func failsProbes(w *workload, n *node) bool {
	return strings.HasPrefix(w.Object.Name, "hcloud-csi") && n.kubelet.Machine.ResetsProbes()
}

func (c *Cluster) pull(w *workload, p *pod, n *node) error {
	if p.Pulled {
		return nil
	}
	if w.Template.NoSuchImage || c.faults.BadImage[w.Object.Name] {
		return fmt.Errorf("failed to resolve reference %q: %[1]s: not found", p.Image)
	}
	err := n.kubelet.Machine.ReachRegistry()
	p.Pulled = err == nil
	w.HasRun = w.HasRun || p.Pulled
	return err
}

func (p *pod) exit(code int, log ...string) {
	p.Started, p.Ready, p.Exited = false, false, time.Now()
	p.Restarts++
	p.Reason, p.ExitCode, p.Log = kube.PodCrashing, code, log
	p.Message = fmt.Sprintf("back-off 10s restarting failed container=%s pod=%s", p.Container, p.Name)
}

func (c *Cluster) hasCNI() bool {
	for _, w := range c.Workloads {
		if w.Template.Role == roleCNI && w.HasRun {
			return true
		}
	}
	return false
}

// program is a started container of a workload that the model runs.
type program struct {
	pod      *pod
	restarts int
	template podTemplate
	secret   map[string][]byte
	machine  Machine
}

func (p program) sameRun(other program) bool {
	return p.pod == other.pod && p.restarts == other.restarts
}

func (c *Cluster) findProgram(wanted role) (found program, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, w := range c.Workloads {
		for _, p := range w.Pods {
			if n := c.Nodes[p.Node]; w.Template.Role == wanted && p.Started && n != nil && n.kubelet != nil && !c.faults.Crashing[w.Object.Name] {
				return program{p, p.Restarts, w.Template, p.SecretData, n.kubelet.Machine}, true
			}
		}
	}
	return found, false
}

// started records how a program's start went, and reports whether it runs.
func (c *Cluster) started(p program, err error, lastWords func(error) string) bool {
	c.write(func() {
		if p.pod.Ready = err == nil; err != nil {
			p.pod.exit(1, fmt.Sprintf("F%s       1 main.go:62] %s", time.Now().Format("0102 15:04:05.000000"), lastWords(err)))
		}
	})
	return err == nil
}

// Health implements kube.Workloads.
func (client *Client) Health(ctx context.Context, objects []kube.Object) (kube.Health, error) {
	return get(ctx, client, func(c *Cluster) (health kube.Health, _ error) {
		for _, object := range objects {
			w, s := c.Workloads[object.String()], c.Services[object.String()]
			switch {
			case w != nil:
				health.Workloads = append(health.Workloads, c.healthOf(w))
			case s != nil && !s.Deleted:
				if s.Balanced {
					health.LoadBalancers = append(health.LoadBalancers, c.statusOf(s))
				}
			case object.IsGateway() && c.Objects[object.String()] != nil:
				health.Gateways = append(health.Gateways, c.healthOfGateway(c.Objects[object.String()]))
			case isWorkload(object) || object.Kind == "Service" || object.IsGateway():
				health.Missing = append(health.Missing, object)
			}
		}
		return health, nil
	})
}

func (c *Cluster) healthOf(w *workload) kube.Workload {
	health := kube.Workload{Object: w.Object, Desired: w.Replicas, RollingOut: len(w.Pods) != w.Replicas}
	for _, p := range w.Pods {
		switch n := c.Nodes[p.Node]; {
		case n != nil && !n.Down.IsZero():
			health.OnDownNodes++
		case p.Ready:
			health.Ready++
		default:
			health.Pods = append(health.Pods, p.Pod)
		}
	}
	return health
}

// RunningPods implements kube.Workloads.
func (client *Client) RunningPods(ctx context.Context, object kube.Object) ([]kube.Pod, error) {
	return get(ctx, client, func(c *Cluster) (running []kube.Pod, _ error) {
		if w := c.Workloads[object.String()]; w != nil {
			for _, p := range w.Pods {
				if p.Started {
					running = append(running, p.Pod)
				}
			}
		}
		return running, nil
	})
}

// AllWorkloads returns the health of every workload, in no order.
func (c *Cluster) AllWorkloads() (all []kube.Workload) {
	c.read(func() {
		for _, w := range c.Workloads {
			all = append(all, c.healthOf(w))
		}
	})
	return all
}

// RestartConsumers implements kube.Workloads.
func (client *Client) RestartConsumers(ctx context.Context, namespace, secret, mark string) ([]kube.Object, error) {
	return put(ctx, client, func(c *Cluster) (rolled []kube.Object, _ error) {
		for _, w := range c.Workloads {
			if w.Object.Namespace == namespace && w.Template.Secret == secret && w.Template.RestartMark != mark {
				w.Template.RestartMark, w.Pods = mark, nil
				rolled = append(rolled, w.Object)
			}
		}
		return rolled, nil
	})
}
