package api

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/workflow/access"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
	"github.com/hkctl/hkctl/proto/layout"
)

type kubeconfig struct {
	APIVersion     string         `yaml:"apiVersion"`
	Kind           string         `yaml:"kind"`
	CurrentContext string         `yaml:"current-context"`
	Clusters       []namedCluster `yaml:"clusters"`
	Contexts       []namedContext `yaml:"contexts"`
	Users          []namedUser    `yaml:"users"`
}

type namedCluster struct {
	Name    string `yaml:"name"`
	Cluster struct {
		Server string `yaml:"server"`
		CA     string `yaml:"certificate-authority-data"`
	} `yaml:"cluster"`
}

type namedContext struct {
	Name    string `yaml:"name"`
	Context struct {
		Cluster string `yaml:"cluster"`
		User    string `yaml:"user"`
	} `yaml:"context"`
}

type namedUser struct {
	Name string `yaml:"name"`
	User user   `yaml:"user"`
}

type user struct {
	Token string `yaml:"token"`
}

// Kubeconfig returns k3s's own, named after the cluster and pointed at an address outside the node.
// A token takes the place of its certificate, which could not be revoked.
func (s *clusterService) Kubeconfig(ctx context.Context, _ *hkctlv1.KubeconfigRequest) (*hkctlv1.KubeconfigResponse, error) {
	data, err := s.Files.Read(layout.K3sKubeconfig)
	if err != nil {
		return nil, finding.KubernetesDown.Errorf("k3s on %s has not written its kubeconfig yet", s.Self())
	}
	var config kubeconfig
	if err := yaml.Unmarshal(data, &config); err != nil || len(config.Clusters) != 1 || len(config.Users) != 1 {
		return nil, fmt.Errorf("%s is not as k3s writes it", layout.K3sKubeconfig)
	}
	view := s.Store.View()
	credential := callerOf(ctx).credential(view)
	if credential == nil {
		return nil, credentialRefused("the credential %q has been revoked", callerOf(ctx).name)
	}
	token, err := access.KubernetesToken(ctx, s.Shared, credential)
	if err != nil {
		return nil, err
	}
	config.Users[0].User = user{Token: token}
	name, host := view.GetName(), view.APIHost(view.Node(s.Self()))
	config.Clusters[0].Name, config.Users[0].Name, config.CurrentContext = name, name, name
	config.Clusters[0].Cluster.Server = "https://" + net.JoinHostPort(host, strconv.Itoa(layout.APIPort))
	config.Contexts = []namedContext{{Name: name}}
	config.Contexts[0].Context.Cluster, config.Contexts[0].Context.User = name, name
	actor := callerOf(ctx).name
	s.Shared.Events.Auditf(actor, "kubeconfig", "", "%s fetched a kubeconfig", actor)
	data, err = yaml.Dump(config, yaml.WithLineWidth(-1))
	return &hkctlv1.KubeconfigResponse{Kubeconfig: data}, err
}
