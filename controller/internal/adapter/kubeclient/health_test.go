package kubeclient

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/hkctl/hkctl/controller/kube"
)

func TestDiagnose(t *testing.T) {
	now := time.Now()
	waiting := func(reason string) corev1.ContainerState {
		return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
	}
	exited := func(reason string, code int32, ago time.Duration) corev1.ContainerState {
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, FinishedAt: metav1.NewTime(now.Add(-ago))}}
	}
	for name, test := range map[string]struct {
		state, last corev1.ContainerState
		want        kube.PodReason
	}{
		"creating":         {state: waiting("ContainerCreating"), want: kube.PodStarting},
		"pull":             {state: waiting("ImagePullBackOff"), want: kube.PodImagePull},
		"no Secret":        {state: waiting("CreateContainerConfigError"), want: kube.PodMisconfigured},
		"just exited":      {state: exited("Error", 1, 0), want: kube.PodCrashing},
		"init done":        {state: exited("Completed", 0, 0), want: kube.PodStarting},
		"looping":          {waiting("CrashLoopBackOff"), exited("OOMKilled", 137, time.Hour), kube.PodCrashing},
		"between crashes":  {last: exited("Error", 1, time.Second), want: kube.PodCrashing},
		"crashed long ago": {last: exited("Error", 1, time.Hour), want: kube.PodStarting},
		"after a reboot":   {last: exited("Unknown", 255, time.Second), want: kube.PodStarting},
	} {
		pod := &corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: test.state, LastTerminationState: test.last}}}}
		if got := diagnose(pod, now).Reason; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestReplacedSpecIsNotReadyYet(t *testing.T) {
	web := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Generation: 2},
		Status:     appsv1.DeploymentStatus{ObservedGeneration: 1, Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1},
	}
	health, err := newCluster(t.Context(), fake.NewClientset(web), nil, nil).Health(t.Context(), []kube.Object{
		{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"},
		{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "gone"},
		{APIVersion: "batch/v1", Kind: "Job", Name: "cleaned-up"},
	})
	if err != nil || !health.Workloads[0].RollingOut || fmt.Sprint(health.Missing) != "[DaemonSet gone]" {
		t.Errorf("got %+v, %v", health, err)
	}
}

func TestAnnotatingAServiceKeepsTheRestOfIt(t *testing.T) {
	client := fake.NewClientset(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: "web", Name: "front", Annotations: map[string]string{"a": "1"}},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer},
	})
	if err := newCluster(t.Context(), client, nil, nil).AnnotateService(t.Context(), "web", "front", "b", "2"); err != nil {
		t.Fatal(err)
	}
	got, err := client.CoreV1().Services("web").Get(t.Context(), "front", metav1.GetOptions{})
	if err != nil || fmt.Sprint(got.Annotations) != "map[a:1 b:2]" || got.Spec.Type != corev1.ServiceTypeLoadBalancer {
		t.Errorf("got %+v, %v", got, err)
	}
}

// After a restore the Deployment's status, the pod and the Node all say what they said at the backup.
func TestPodOnADeletedNodeIsNotReady(t *testing.T) {
	for name, finalizers := range map[string][]string{"node is gone": nil, "node is held by k3s": {"wrangler.cattle.io/node"}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "lost", Finalizers: finalizers}}
				client := fake.NewClientset(node, readyPodOn(node.Name), &appsv1.Deployment{
					ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{}},
					Status: appsv1.DeploymentStatus{Replicas: 1, UpdatedReplicas: 1, AvailableReplicas: 1},
				})
				c := newCluster(t.Context(), client, nil, nil)
				ready := func() int {
					synctest.Wait()
					health, err := c.Health(t.Context(), []kube.Object{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}})
					if err != nil {
						t.Fatal(err)
					}
					return health.Workloads[0].Ready
				}
				if c.nodes.start(); ready() != 1 {
					t.Fatal("the pod is not ready while its node exists")
				}
				var err error
				if node.DeletionTimestamp = new(metav1.Now()); finalizers != nil {
					_, err = client.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{})
				} else {
					err = client.CoreV1().Nodes().Delete(t.Context(), node.Name, metav1.DeleteOptions{})
				}
				if got := ready(); err != nil || got != 0 {
					t.Errorf("%d pods are ready: %v", got, err)
				}
			})
		})
	}
}

func readyPodOn(node string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web-1"}, Spec: corev1.PodSpec{NodeName: node},
		Status: corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

func TestFaultOfAnOlderSpecIsExcused(t *testing.T) {
	web := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web"}, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{}},
	}
	objects := []runtime.Object{web}
	for revision, name := range map[string]string{"9": "old", "10": "new"} {
		meta := metav1.ObjectMeta{
			Name: name, Labels: map[string]string{"pod-template-hash": name}, Annotations: map[string]string{"deployment.kubernetes.io/revision": revision},
			OwnerReferences: []metav1.OwnerReference{{UID: "web", Controller: new(true)}},
		}
		stuck := corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}}}
		objects = append(objects, &appsv1.ReplicaSet{ObjectMeta: meta}, &corev1.Pod{ObjectMeta: meta, Status: stuck})
	}
	health, err := newCluster(t.Context(), fake.NewClientset(objects...), nil, nil).Health(t.Context(), []kube.Object{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web"}})
	if err != nil {
		t.Fatal(err)
	}
	if pods := health.Workloads[0].Pods; pods[0].Name != "new" || pods[0].Reason != kube.PodUnschedulable || pods[1].Reason != kube.PodStarting {
		t.Errorf("got %+v", pods)
	}
}

func TestPodThatWaitsForItsPredecessorIsStarting(t *testing.T) {
	client := fake.NewClientset(
		&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "ccm"}, Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{}}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "old", DeletionTimestamp: new(metav1.Now())}},
		&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "new"}, Status: corev1.PodStatus{
			Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Reason: corev1.PodReasonUnschedulable}},
		}},
	)
	health, err := newCluster(t.Context(), client, nil, nil).Health(t.Context(), []kube.Object{{APIVersion: "apps/v1", Kind: "Deployment", Name: "ccm"}})
	if err != nil || len(health.Workloads[0].Pods) != 1 || health.Workloads[0].Pods[0].Reason != kube.PodStarting {
		t.Errorf("got %+v, %v", health, err)
	}
}

func node(name string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}}}
}

func TestThousandNodesAreCheapToWatchAndExplain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		labels := map[string]string{"app": "cni"}
		objects := []runtime.Object{&appsv1.DaemonSet{
			ObjectMeta: metav1.ObjectMeta{Name: "cni"}, Spec: appsv1.DaemonSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
			Status: appsv1.DaemonSetStatus{DesiredNumberScheduled: 1000},
		}}
		for i := range 1000 {
			name := fmt.Sprint("node-", i)
			objects = append(objects, node(name, corev1.ConditionFalse), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Spec: corev1.PodSpec{NodeName: name}})
		}
		client := fake.NewSimpleClientset(objects...)
		c := newCluster(t.Context(), client, nil, nil)
		sizes := make(chan int, 1000)
		go c.WatchNodes(t.Context(), func(nodes []kube.Node) { sizes <- len(nodes) }) //nolint:errcheck // It ends with the test.
		time.Sleep(time.Second)
		update := func(status corev1.ConditionStatus) {
			for i := range 50 {
				if _, err := client.CoreV1().Nodes().Update(t.Context(), node(fmt.Sprint("node-", i), status), metav1.UpdateOptions{}); err != nil {
					t.Fatal(err)
				}
			}
			time.Sleep(time.Second)
		}
		update(corev1.ConditionFalse)
		update(corev1.ConditionUnknown)
		if calls := len(sizes); calls != 2 || <-sizes != 1000 {
			t.Errorf("called back %d times, want once for the whole list, never for heartbeats and once for the burst", calls)
		}

		client.ClearActions()
		for range 10 {
			health, err := c.Health(t.Context(), []kube.Object{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: "cni"}})
			if err != nil || health.Workloads[0].OnDownNodes != 50 || len(health.Workloads[0].Pods) != maxPods {
				t.Fatalf("got %+v, %v", health, err)
			}
			time.Sleep(time.Second)
		}
		lists := 0
		for _, action := range client.Actions() {
			if action.Matches("list", "pods") {
				lists++
			}
		}
		if lists != 1 {
			t.Errorf("listed 1,000 pods %d times in ten seconds", lists)
		}
	})
}

func TestLastReplicas(t *testing.T) {
	replica := func(volume, node, healthyAt, failedAt string) runtime.Object {
		return &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "longhorn.io/v1beta2", "kind": "Replica", "metadata": map[string]any{"name": volume + node},
			"spec": map[string]any{"volumeName": volume, "nodeID": node, "healthyAt": healthyAt, "failedAt": failedAt},
		}}
	}
	synctest.Test(t, func(t *testing.T) {
		c := newCluster(t.Context(), fake.NewClientset(node("b", corev1.ConditionTrue), node("dead", corev1.ConditionUnknown)), dynamicfake.NewSimpleDynamicClient(runtime.NewScheme(),
			replica("safe", "a", "then", ""), replica("safe", "b", "then", ""),
			replica("failed", "a", "then", ""), replica("failed", "b", "then", "now"),
			replica("rebuilding", "a", "then", ""), replica("rebuilding", "b", "", ""),
			replica("stranded", "a", "then", ""), replica("stranded", "dead", "then", ""),
			replica("orphaned", "a", "then", ""), replica("orphaned", "deleted", "then", ""),
			replica("elsewhere", "b", "then", ""),
		), nil)
		c.nodes.start()
		synctest.Wait()
		if got, err := c.LastReplicas(t.Context(), "a"); err != nil || fmt.Sprint(got) != "[failed orphaned rebuilding stranded]" {
			t.Errorf("got %v, %v", got, err)
		}
	})
}
