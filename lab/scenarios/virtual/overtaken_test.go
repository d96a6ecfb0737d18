package virtual

import (
	"context"
	"io"
	"strings"
	"sync"
	"testing"

	"github.com/hkctl/hkctl/controller/cli"
	"github.com/hkctl/hkctl/lab/labtest"
)

// interrupter runs something once hkctl has printed a text, and holds hkctl up meanwhile.
type interrupter struct {
	mu    sync.Mutex
	seen  strings.Builder
	after string
	run   func()
}

func (i *interrupter) Write(text []byte) (int, error) {
	i.mu.Lock()
	i.seen.Write(text)
	run := i.run
	if !strings.Contains(string(text), i.after) {
		run = nil
	} else {
		i.run = nil
	}
	i.mu.Unlock()
	if run != nil {
		run()
	}
	return len(text), nil
}

// afterItsPlan runs hkctl, and something else between its plan and its first effect, as at the prompt.
func (w world) afterItsPlan(meanwhile func(), args ...string) (status int, output string) {
	out := &interrupter{after: "Monthly cost", run: meanwhile}
	status = w.hkctlInto(w.t.Context(), out, args...)
	return status, out.seen.String()
}

func (w world) hkctlInto(ctx context.Context, out io.Writer, args ...string) int {
	return cli.Main(ctx, cli.Environment{
		Args: args, Stdout: out, Stderr: out, Dir: w.Dir, Dial: w.Dial, Transport: w.Transport(), Version: w.Version,
		LookupEnv: func(name string) (string, bool) { return w.Getenv(name), w.Getenv(name) != "" },
	})
}

func (w world) begin(args ...string) <-chan labtest.Result {
	done := make(chan labtest.Result, 1)
	go func() { done <- w.Hkctl(w.t.Context(), args...) }()
	return done
}

func resized(file string) string { return strings.Replace(file, "cx23", "cx43", 1) }

func TestOvertakenApplyDoesNotResize(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		w.WriteFile("resize.yaml", resized(cluster(1, 1)))
		for i, exit := range []int{1, 2} {
			w.Must("plan", "-f", "resize.yaml", "--out", "saved")
			var writes int64
			status, output := w.afterItsPlan(func() {
				w.Apply(cluster(1, 1, "rollout: {max_unavailable: "+[]string{"2", "3"}[i]+"}"))
				writes = int64(w.API.Stats().Writes)
			}, [][]string{{"apply", "-f", "resize.yaml", "--yes"}, {"apply", "--plan", "saved"}}[i]...)
			if status != exit || !strings.Contains(output, "apply-conflict") || int64(w.API.Stats().Writes) != writes {
				w.t.Errorf("exit status %d, after %d writes:\n%s", status, int64(w.API.Stats().Writes)-writes, output)
			}
		}
		w.expect("type", []string{w.status().Node("prod-cp-1").ServerType}, "cx23")
	})
}

func TestResizeKeepsOtherFilesOutAndIsResumed(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 1))
		file := resized(cluster(1, 1, "k3s: {kubelet_args: [max-pods=200]}"))
		w.WriteFile("resize.yaml", file)
		ctx, kill := context.WithCancel(w.t.Context())
		defer kill()
		out := &interrupter{after: "resizing", run: kill}
		if status := w.hkctlInto(ctx, out, "apply", "-f", "resize.yaml", "--yes"); status == 0 {
			w.t.Fatalf("it was not cut short:\n%s", &out.seen)
		}
		w.expectText(w.fails(1, "apply-conflict", "apply", "--yes").Message, []string{"resize"}, nil)
		w.Apply(file)
		w.expect("type", []string{w.status().Node("prod-cp-1").ServerType}, "cx43")
		w.Must("plan", "--exit-code")
		w.Apply(resized(cluster(1, 1)))
	})
}

func TestWatchingApplyIsToldOfAnother(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		dana := w.Must("access", "grant", "dana", "--role", "admin", "--yes")
		commit := func(maxPods string) <-chan labtest.Result {
			revision := w.status().Revision
			w.WriteFile("a.yaml", cluster(1, 2, "k3s: {kubelet_args: [max-pods="+maxPods+"]}"))
			done := w.begin("apply", "-f", "a.yaml", "--yes")
			w.Eventually("it is committed", func() bool { return w.status().Revision > revision })
			return done
		}
		first := commit("200")
		w.Must("apply", "-f", "a.yaml", "--yes")
		if result := <-first; result.Status != 0 {
			w.t.Errorf("the same file is no conflict: %+v", result)
		}

		first = commit("210")
		w.Overrides = map[string]string{"HKCTL_CREDENTIAL": dana}
		w.Must("apply", "--yes")
		result := <-first
		if w.expectText(result.Stderr+result.Stdout, []string{"apply-replaced", "dana"}, []string{"is ready:"}); result.Status != 1 {
			w.t.Errorf("exit status %d", result.Status)
		}
	})
}

func TestNodeTaskIsToldOfAnApplyAndGoesOn(t *testing.T) {
	inWorld(t, func(w world) {
		w.Apply(cluster(1, 2))
		reboot := w.begin("node", "reboot", "prod-general-1", "prod-general-2", "--yes")
		w.Eventually("it is queued", func() bool { return strings.Contains(w.Must("rollout", "status"), "reboot") })
		w.Apply(cluster(1, 2, "node: {sysctls: {vm.swappiness: '10'}}"))
		result := <-reboot
		w.expectText(result.Stderr+result.Stdout, []string{"has applied revision 2", "Done:"}, nil)
	})
}

func TestOvertakenApplyUpdatesNoProgram(t *testing.T) {
	inWorld(t, func(w world) {
		w.install("v1.0.0")
		w.Apply(cluster(1, 1))
		w.install("v1.1.0")
		status, output := w.afterItsPlan(func() {
			w.install("v1.0.0")
			w.Apply(cluster(1, 2))
			w.install("v1.1.0")
		}, "apply", "--yes")
		if status != 1 || !strings.Contains(output, "apply-conflict") {
			w.t.Errorf("exit status %d:\n%s", status, output)
		}
		w.expect("updates", w.nodesWith("programs-updated"))
	})
}
