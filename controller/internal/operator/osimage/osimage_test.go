package osimage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/hkctl/hkctl/controller/internal/adapter/hetznerapi"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/controller/internal/operator/libexec"
	"github.com/hkctl/hkctl/lab/hetzner"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/version"
)

// With fakePacker set, the test program is Packer. The value says how it treats an Arm build.
const fakePacker = "HKCTL_TEST_FAKE_PACKER"

func TestMain(m *testing.M) {
	if behaviour := os.Getenv(fakePacker); behaviour != "" {
		if err := actAsPacker(behaviour, os.Args[1:]); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		return
	}
	m.Run()
}

// actAsPacker makes a builder and its snapshot, and never deletes the builder.
func actAsPacker(behaviour string, args []string) error {
	template, err := os.ReadFile(filepath.Join(args[len(args)-1], "snapshot.pkr.hcl"))
	if err != nil || args[0] == "init" {
		return err
	}
	file, _ := os.ReadFile(strings.TrimPrefix(args[len(args)-2], "-var-file="))
	var vars map[string]string
	if err := json.Unmarshal(file, &vars); err != nil {
		return err
	}
	declared := regexp.MustCompile(`(?m)^variable "(\w+)"`).FindAllSubmatch(template, -1)
	if len(declared) != len(vars) || slices.ContainsFunc(declared, func(name [][]byte) bool { return vars[string(name[1])] == "" }) {
		return fmt.Errorf("the template's variables are not %v", vars)
	}
	if agent, _ := os.ReadFile(filepath.Join(vars["payload"], "bin/hk-agent")); string(agent) != vars["arch"] {
		return fmt.Errorf("the agent for %s is %q", vars["arch"], agent)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if os.Getenv("HCLOUD_ENDPOINT") == "" {
		return errors.New("no endpoint was given")
	}
	c := hetznerapi.New(hetznerapi.Options{Token: os.Getenv("HCLOUD_TOKEN"), Endpoint: os.Getenv("HCLOUD_ENDPOINT")})
	made, _, err := c.API.Server.Create(ctx, hcloud.ServerCreateOpts{
		Name: "hkctl-builder-" + vars["build"], Labels: map[string]string{labelBuild: vars["build"]}, Image: &hcloud.Image{Name: "ubuntu-24.04"},
		ServerType: &hcloud.ServerType{Name: vars["server_type"]}, Location: &hcloud.Location{Name: vars["location"]}})
	if err != nil {
		return err
	}
	if vars["arch"] == "arm" && behaviour == "fail" {
		return errors.New("the mirror is down for " + os.Getenv("HCLOUD_TOKEN"))
	} else if vars["arch"] == "arm" && behaviour == "hang" {
		fmt.Println("waiting")
		<-ctx.Done()
		return ctx.Err()
	}
	image, _, err := c.API.Server.CreateImage(ctx, made.Server, &hcloud.ServerCreateImageOpts{Type: hcloud.ImageTypeSnapshot,
		Labels: map[string]string{labelBuild: vars["build"], hetznerdata.LabelOS: vars["os"], hetznerdata.LabelVersion: vars["hkctl_version"]}})
	if err != nil {
		return err
	}
	return c.Wait(ctx, image.Action)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var x86, arm = Target{spec.MicroOS, hkctlv1.Arch_ARCH_AMD64}, Target{spec.MicroOS, hkctlv1.Arch_ARCH_ARM64}

func newBuilder(t *testing.T, behaviour string) (Builder, []Job, *hetzner.API) {
	t.Setenv(fakePacker, behaviour)
	api := hetzner.New(hetzner.Options{NoSnapshots: true})
	server := httptest.NewServer(api)
	t.Cleanup(func() { server.Close(); api.Close() })
	b := Builder{
		Cloud:    hetznerapi.New(hetznerapi.Options{Token: api.Token(), Endpoint: server.URL + "/v1"}),
		Packer:   must(FindPacker(must(os.Executable()), api.Token(), server.URL+"/v1")),
		Programs: libexec.Dir(t.TempDir()), Progress: func(string, string) {},
	}
	var jobs []Job
	for _, target := range []Target{x86, arm} {
		if !finding.In(b.Check(target)).Has(finding.ProgramsMissing) {
			t.Error("a build with no programs passed the check")
		}
		for _, name := range []string{"hk-agent", "hk-controller"} {
			path := b.Programs.Path(name, target.Arch)
			if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(hetznerdata.ArchName(target.Arch)), 0o755)); err != nil {
				t.Fatal(err)
			}
		}
		jobs = append(jobs, must(Plan(must(b.Cloud.Catalogue(t.Context())), target, "", "", time.Now())))
	}
	return b, jobs, api
}

func TestBuildMakesLabelledSnapshots(t *testing.T) {
	b, jobs, api := newBuilder(t, "succeed")
	if made, err := b.Build(t.Context(), jobs); err != nil || len(made) != 2 {
		t.Fatalf("made %v, %v", made, err)
	}
	var got []string
	for _, s := range must(List(t.Context(), b.Cloud)) {
		got = append(got, fmt.Sprint(s.OS, " ", s.Arch, " ", s.Version, " ", s.Ready))
	}
	if want := []string{"microos x86 " + version.Current() + " true", "microos arm " + version.Current() + " true"}; !slices.Equal(got, want) {
		t.Errorf("listed %q, want %q", got, want)
	}
	if left := api.Servers(); len(left) > 0 {
		t.Errorf("builders are left: %v", left)
	}
}

func TestFailedBuildKeepsTheOtherAndLeavesNoBuilder(t *testing.T) {
	b, jobs, api := newBuilder(t, "fail")
	made, err := b.Build(t.Context(), jobs)
	found := finding.In(err)
	if len(made) != 1 || made[0].Arch != "x86" || len(found) != 1 || !slices.Equal(found[0].GetEvidence(), []string{"the mirror is down for <token>"}) {
		t.Errorf("made %v, and found %v", made, found)
	}
	if left := api.Servers(); len(left) > 0 {
		t.Errorf("builders are left: %v", left)
	}
}

func TestInterruptedBuildLeavesNoBuilder(t *testing.T) {
	b, jobs, api := newBuilder(t, "hang")
	ctx, interrupt := context.WithCancel(t.Context())
	b.Progress = func(string, string) { interrupt() }
	if _, err := b.Build(ctx, jobs[1:]); err == nil || api.Stats().ServersCreated != 1 || len(api.Servers()) > 0 {
		t.Errorf("got %v, and left %v", err, api.Servers())
	}
}

func TestPlanPrefersTheSmallestDiskInStock(t *testing.T) {
	b, _, _ := newBuilder(t, "succeed")
	catalogue := must(b.Cloud.Catalogue(t.Context())).Without([]spec.Placement{{Type: "cx23", Location: "fsn1"}})
	for _, c := range []struct {
		target                     Target
		serverType, location, want string
	}{
		{x86, "", "", "cx23 hel1 40"},
		{x86, "", "fsn1", "cx33 fsn1 80"},
		{arm, "cax21", "nbg1", "cax21 nbg1 80"},
		{arm, "cx23", "", ""},
		{arm, "", "ash", ""},
	} {
		job, err := Plan(catalogue, c.target, c.serverType, c.location, time.Now())
		if c.want == "" && finding.In(err).Has(finding.BuilderUnavailable) {
			continue
		}
		if got := fmt.Sprint(job.ServerType, " ", job.Location, " ", job.DiskGB); got != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}

func TestStale(t *testing.T) {
	snapshots := []Snapshot{
		{ID: 1, Arch: "x86", Version: "v6"},
		{ID: 2, Arch: "x86", Version: "v5", Ready: true},
		{ID: 3, Arch: "x86", Version: "v4", Ready: true},
		{ID: 4, Arch: "x86", Version: "v3", Ready: true, Protected: true},
		{ID: 5, Arch: "x86", Version: "v2", Ready: true, Servers: 1},
		{ID: 6, Arch: "arm", Version: "v4", Ready: true},
		{ID: 7, Arch: "arm", Version: "v2", Ready: true},
		{ID: 8, Arch: "arm", Version: "v1", Ready: true},
	}
	for keep, want := range [][]int64{{2, 3, 6, 8}, {3, 8}, {8}} {
		var got []int64
		for _, s := range Stale(snapshots, keep) {
			got = append(got, s.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("keeping %d, %v would go; want %v", keep, got, want)
		}
	}
}
