package k3smodel

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/hkctl/hkctl/agent/host"
	"github.com/hkctl/hkctl/controller/kube"
	"github.com/hkctl/hkctl/lab/autoscaler"
	"github.com/hkctl/hkctl/lab/internal/broadcast"
	"github.com/hkctl/hkctl/lab/sim/kubemodel"
	"github.com/hkctl/hkctl/proto/layout"
)

// etcdTimeout is how long a request hangs on a server without quorum.
const etcdTimeout = 2 * time.Second

var clientCertificate = regexp.MustCompile(`client-certificate-data: (\S+)`)

// Client returns a connection to the API server on this machine.
func (n *Node) Client(kubeconfig []byte) *kubemodel.Client {
	var certificate []byte
	if found := clientCertificate.FindSubmatch(kubeconfig); found != nil {
		certificate, _ = base64.StdEncoding.AppendDecode(nil, found[1]) // A damaged one is refused below.
	}
	return &kubemodel.Client{Machine: n.machine, Latency: n.world.timing.Latency, Reach: func(ctx context.Context) (*kubemodel.Cluster, error) {
		s := n.serving.Load()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case s == nil:
			return nil, errors.New("dial tcp 127.0.0.1:6443: connect: connection refused")
		case !bytes.Contains(kubeconfig, base64.StdEncoding.AppendEncode(nil, s.member.cluster.credentials.CA)):
			return nil, errors.New("tls: failed to verify certificate: x509: certificate signed by unknown authority")
		case certificate != nil && !s.accepts(certificate):
			return nil, errors.New("You must be logged in to the server (Unauthorized)") //nolint:staticcheck // kubectl's words.
		case !n.world.hasQuorum(s.member):
			broadcast.Sleep(ctx, etcdTimeout)
			return nil, cmp.Or(ctx.Err(), errors.New("etcdserver: request timed out"))
		}
		return s.member.cluster.kube, nil
	}}
}

// kubectl is the little of that program that shows the model's state.
func (n *Node) kubectl(ctx context.Context, c host.Command) int {
	if err := n.runKubectl(ctx, arguments{argv: c.Argv[1:]}, c.Stdout); err != nil {
		fmt.Fprintln(c.Stderr, "error:", err)
		return 1
	}
	return 0
}

func (n *Node) runKubectl(ctx context.Context, args arguments, stdout io.Writer) error {
	client := n.Client([]byte(n.readText(cmp.Or(args.flag("kubeconfig"), layout.K3sKubeconfig))))
	cluster, err := client.Reach(ctx)
	if err != nil {
		return err
	}
	switch args.word(0) + " " + strings.TrimSuffix(args.word(1), "s") {
	case "get node":
		return printNodes(stdout, cluster.AllNodes())
	case "get deployment":
		return printWorkloads(stdout, cluster.AllWorkloads())
	case "get secret":
		secret, err := client.GetSecret(ctx, cmp.Or(args.flag("n", "namespace"), "default"), args.word(2))
		if err != nil {
			return err
		}
		return json.NewEncoder(stdout).Encode(struct {
			Data map[string][]byte `json:"data"`
		}{secret.Data})
	case "get capacityquota":
		return json.NewEncoder(stdout).Encode(autoscaler.QuotaList{Items: cluster.CapacityQuotas()})
	case "delete node":
		return client.DeleteNode(ctx, args.word(2))
	}
	return errors.New("kubectl on a sim machine knows: get nodes, get deployments, get capacityquotas, get secret NAME, delete node NAME")
}

func printNodes(w io.Writer, nodes []kube.Node) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tSTATUS\tVERSION\tPROVIDER-ID\tTAINTS\tLABELS")
	for _, n := range nodes {
		status := "NotReady"
		if n.Ready {
			status = "Ready"
		}
		if n.Unschedulable {
			status += ",SchedulingDisabled"
		}
		var taints, labels []string
		for _, t := range n.Taints {
			taints = append(taints, strings.TrimSuffix(t.Key+"="+t.Value, "=")+":"+t.Effect)
		}
		for _, key := range slices.Sorted(maps.Keys(n.Labels)) {
			labels = append(labels, key+"="+n.Labels[key])
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\n", n.Name, status, n.KubeletVersion,
			cmp.Or(n.ProviderID, "<none>"), cmp.Or(strings.Join(taints, ","), "<none>"), strings.Join(labels, ","))
	}
	return table.Flush()
}

func printWorkloads(w io.Writer, workloads []kube.Workload) error {
	slices.SortFunc(workloads, func(a, b kube.Workload) int { return cmp.Compare(a.String(), b.String()) })
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAMESPACE\tNAME\tREADY\tPROBLEM")
	for _, workload := range workloads {
		problem := ""
		if pods := workload.Pods; len(pods) > 0 {
			problem = strings.Join(append([]string{string(pods[0].Reason), pods[0].Message}, pods[0].Log...), " ")
		}
		fmt.Fprintf(table, "%s\t%s\t%d/%d\t%s\n", workload.Namespace, workload.Name, workload.Ready, workload.Desired, problem)
	}
	return table.Flush()
}
