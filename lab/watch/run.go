package watch

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v4"
)

// refused is hkctl's exit status when it has changed nothing.
const refused = 2

// Run is one run of hkctl. Write takes its standard error, where it prints a plan before it acts.
type Run struct {
	// words are the arguments that are not flags or their values.
	words, args []string
	file        clusterFile
	began       time.Time

	mu      sync.Mutex
	printed strings.Builder
	ended   time.Time
	status  int
	old     bool
}

// clusterFile holds the settings that grant a loss.
type clusterFile struct {
	Name    string
	Workers []struct {
		Name      string
		Autoscale *struct{}
	}
	Rollout struct {
		ReplaceDeadWorkers struct{ Enabled bool } `yaml:"replace_dead_workers"`
	}
}

// Begin notes that hkctl is about to run in a folder. Args leaves out the program's name.
func (w *Watch) Begin(dir string, args []string) *Run {
	run, file := &Run{args: slices.Clone(args), began: time.Now()}, "cluster.yaml"
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		if !joined && i+1 < len(args) && slices.Contains([]string{"-f", "--file", "-o", "--output", "--name", "--cluster-id", "--timeout"}, flag) {
			i++
			value = args[i]
		}
		if flag == "-f" || flag == "--file" {
			file = value
		} else if !strings.HasPrefix(flag, "-") {
			run.words = append(run.words, flag)
		}
	}
	if !slices.ContainsFunc([]string{"apply", "destroy", "restore", "node replace", "node remove"}, run.is) {
		return run
	}
	if !filepath.IsAbs(file) {
		file = filepath.Join(dir, file)
	}
	// hkctl refuses a file that cannot be read, and that grants nothing.
	if text, err := os.ReadFile(file); err == nil {
		_ = yaml.Unmarshal(text, &run.file)
	}
	w.locked(func() { w.runs = append(w.runs, run) })
	return run
}

func (r *Run) is(command string) bool {
	return strings.HasPrefix(strings.Join(r.words, " ")+" ", command+" ")
}

func (r *Run) has(flag string) bool {
	return slices.Contains(r.args, flag) || slices.Contains(r.args, flag+"=true")
}

func (r *Run) Write(text []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.printed.Write(text)
}

// OfFirstRelease says that this hkctl prints the names of what it deletes, and no IDs.
func (r *Run) OfFirstRelease() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.old = true
}

// End notes the exit status.
func (r *Run) End(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended, r.status = time.Now(), status
}

// approval is what one run agreed to.
type approval struct {
	*Run
	// void is set if hkctl refused, or the operator did not confirm.
	void bool
	// until is when the run ended, or now.
	until time.Time
	shown []shown
	// byName is set if a name stands for an ID.
	byName bool
}

func (r *Run) approval() approval {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := approval{Run: r, void: r.status == refused, until: r.ended, byName: r.old}
	if a.until.IsZero() {
		a.until = time.Now()
	}
	if !r.is("apply") || r.has("--allow-delete") {
		a.shown = readPlans(r.printed.String())
	}
	return a
}
