package bench

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	"golang.org/x/sync/errgroup"

	"github.com/hkctl/hkctl/lab"
	"github.com/hkctl/hkctl/lab/machine"
	"github.com/hkctl/hkctl/lab/scenarios"
	"github.com/hkctl/hkctl/proto/layout"
)

// kit is the ready-made files of a cluster, as hkctl wrote them.
type kit struct {
	// servers are in the order of their private addresses, so the founder is first.
	servers []kitServer
	network hcloud.NetworkCreateOpts
	k3s     string
	// ccm is the chart as Helm rendered it, for the API at endpoint.
	ccm, endpoint string
}

type kitServer struct {
	name, unit string
	address    netip.Addr
	files      []cloudFile
}

type cloudFile struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

// A full token pins the CA of one cluster. The floor's servers join with the password alone.
var tokenPrefix = regexp.MustCompile(`K10[0-9a-f]{64}::\w+:`)

func takeKit(w *scenarios.World) kit {
	ctx := w.T.Context()
	read := func(server, script string) string {
		out, err := w.Output(ctx, server, "sh", "-ec", script)
		must(w.T, err)
		return out
	}
	k := kit{endpoint: w.Endpoint(), k3s: w.Status().Node(firstServer).K3sVersion}
	for _, server := range w.API.Servers() {
		s := kitServer{name: server.Name, unit: layout.K3sAgentUnit, address: server.Private[0].IP}
		if strings.Contains(server.Name, "-cp-") {
			s.unit = layout.K3sServerUnit
		}
		for _, path := range strings.Fields(read(s.name, "ls "+layout.K3sConfig+" "+layout.K3sConfig+".d/* "+layout.UnitDir+"/"+s.unit)) {
			if path != layout.K3sJoinDropIn || s.name != firstServer {
				s.files = append(s.files, cloudFile{path, tokenPrefix.ReplaceAllString(read(s.name, "cat "+path), "")})
			}
		}
		if s.name == firstServer {
			s.files = append(s.files, cloudFile{layout.K3sFoundDropIn, "cluster-init: true\n"})
		}
		k.servers = append(k.servers, s)
	}
	slices.SortFunc(k.servers, func(a, b kitServer) int { return a.address.Compare(b.address) })

	networks, err := w.API.Client().Network.All(ctx)
	must(w.T, err)
	k.network = hcloud.NetworkCreateOpts{Name: "floor", IPRange: networks[0].IPRange, Subnets: networks[0].Subnets}
	var release struct{ Manifest string }
	must(w.T, json.Unmarshal([]byte(read(firstServer,
		kubectl+" -n kube-system get secret -l owner=helm,name=hcloud-ccm -o jsonpath={.items[0].data.release} | base64 -d | base64 -d | gunzip")), &release))
	k.ccm = release.Manifest
	return k
}

const kubectl = "kubectl --kubeconfig=" + layout.K3sKubeconfig

// floor makes a cluster from a kit with no hkctl. Each step blocks until it is done, so no pause is in its time.
type floor struct {
	kit
	*scenarios.World
	client  *hcloud.Client
	network *hcloud.Network
}

// timeFloor returns how long the floor takes, in a new lab.
func timeFloor(b *testing.B, k kit) time.Duration {
	w := scenarios.Start(b, lab.Options{Machines: lab.Systemd})
	defer func() { must(b, w.Close()) }()
	ctx, cancel := context.WithTimeout(b.Context(), w.Patience)
	defer cancel()
	f := &floor{kit: k, World: w, client: w.API.Client()}
	began := time.Now()
	must(b, f.make(ctx))
	return time.Since(began)
}

// make creates all servers at once. The others start k3s, and the CCM is applied, once the first one's k3s is up.
func (f *floor) make(ctx context.Context) (err error) {
	if f.network, _, err = f.client.Network.Create(ctx, f.kit.network); err != nil {
		return err
	}
	first, others := f.servers[0], f.servers[1:]
	if err := f.create(ctx, first); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	founded := make(chan struct{})
	group.Go(func() error {
		if err := f.awaitBoot(ctx, first); err != nil {
			return err
		}
		if err := f.shell(ctx, first, f.install()+start(first), nil, io.Discard); err != nil {
			return err
		}
		close(founded)
		return f.finish(ctx)
	})
	for _, s := range others {
		if err := f.create(ctx, s); err != nil {
			group.Go(func() error { return err })
			break
		}
		group.Go(func() error {
			if err := cmp.Or(f.awaitBoot(ctx, s), f.shell(ctx, s, f.install(), nil, io.Discard)); err != nil {
				return err
			}
			select {
			case <-founded:
			case <-ctx.Done():
			}
			return f.shell(ctx, s, start(s), nil, io.Discard)
		})
	}
	return group.Wait()
}

func (f *floor) create(ctx context.Context, s kitServer) error {
	userData, err := json.Marshal(struct {
		Files []cloudFile `json:"write_files"`
	}{s.files})
	if err != nil {
		return err
	}
	// It is the snapshot without hkctl's programs.
	_, _, err = f.client.Server.Create(ctx, hcloud.ServerCreateOpts{
		Name: s.name, ServerType: &hcloud.ServerType{Name: "cx23"}, Image: &hcloud.Image{Name: "debian-12"},
		Location: &hcloud.Location{Name: "fsn1"}, Networks: []*hcloud.Network{f.network}, UserData: "#cloud-config\n" + string(userData),
	})
	return err
}

func (f *floor) awaitBoot(ctx context.Context, s kitServer) error {
	// The lab has no way to wait for a machine to exist. This look is in memory.
	for ctx.Err() == nil {
		if server, _, err := f.client.Server.GetByName(ctx, s.name); err != nil || server.Status == hcloud.ServerStatusRunning {
			if err == nil && server.PrivateNet[0].IP.String() != s.address.String() {
				err = fmt.Errorf("%s got the address %s, and its files say %s", s.name, server.PrivateNet[0].IP, s.address)
			}
			return cmp.Or(err, f.shell(ctx, s, "systemctl start cloud-final", nil, io.Discard))
		}
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err()
}

func (f *floor) install() string {
	return fmt.Sprintf("curl -fsSL -o %[1]s %[2]s/%[3]s/k3s; chmod 755 %[1]s; ", layout.K3sBinary, f.Getenv("HKCTL_K3S_RELEASES"), f.k3s)
}

// start returns once k3s is up. If a first start fails, systemd tries again, as it does under hkctl.
func start(s kitServer) string {
	return fmt.Sprintf("for try in 1 2 3; do systemctl start %[1]s && exit; done; journalctl -u %[1]s -n 20 >&2; exit 1", s.unit)
}

// finish applies the CCM, and returns when it has initialised every node and all are Ready.
func (f *floor) finish(ctx context.Context) error {
	manifest := fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: hcloud}\nstringData: {token: %s, network: '%d'}\n---\n%s",
		f.API.Token(), f.network.ID, strings.ReplaceAll(f.ccm, f.endpoint, f.Endpoint()))
	if err := f.shell(ctx, f.servers[0], kubectl+" -n kube-system create -f -", strings.NewReader(manifest), io.Discard); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() {
		const fields = `{.metadata.name} {.status.conditions[?(@.type=="Ready")].status} {.spec.providerID} {.spec.taints[*].key}{"\n"}`
		writer.CloseWithError(f.shell(ctx, f.servers[0], kubectl+" get nodes --watch -o jsonpath='"+fields+"'", nil, writer))
	}()
	serving := map[string]bool{}
	lines := bufio.NewScanner(reader)
	for lines.Scan() {
		name, state, _ := strings.Cut(lines.Text(), " ")
		serving[name] = strings.HasPrefix(state, "True hcloud://") && !strings.Contains(state, "/uninitialized")
		if len(serving) == len(f.servers) && !slices.Contains(slices.Collect(maps.Values(serving)), false) {
			return nil
		}
	}
	return errors.Join(fmt.Errorf("the watch of nodes ended at %v", serving), lines.Err())
}

func (f *floor) shell(ctx context.Context, s kitServer, script string, stdin io.Reader, stdout io.Writer) error {
	var stderr strings.Builder
	status, err := f.Exec(ctx, s.name, machine.Command{Args: []string{"sh", "-ec", script}, Stdin: stdin, Stdout: stdout, Stderr: &stderr})
	if err != nil || status != 0 {
		return errors.Join(fmt.Errorf("on %s, %s: exit status %d: %s", s.name, script, status, &stderr), err)
	}
	return nil
}
