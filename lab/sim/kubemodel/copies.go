package kubemodel

import (
	"context"
	"maps"

	"github.com/hkctl/hkctl/controller/kube"
)

// Separate implements kube.Copies. The model has no volumes of Hetzner's CSI driver.
func (client *Client) Separate(ctx context.Context, separation kube.Separation) error {
	return client.do(ctx, func(c *Cluster) error {
		for _, object := range separation.Deployments {
			c.deleteObject(object)
		}
		for _, o := range c.Objects {
			if o.Gateway != nil {
				delete(o.Gateway.Infrastructure.Annotations, kube.BalancerName)
			}
		}
		for name, s := range c.Services {
			switch {
			case s.Deleted:
				delete(c.Services, name)
			case (s.Balanced || len(s.Finalizers) > 0) && s.Annotations[kube.SeparatedFor] != separation.ClusterID:
				annotations := map[string]string{}
				maps.Copy(annotations, s.Annotations)
				delete(annotations, kube.BalancerName)
				annotations[kube.SeparatedFor] = separation.ClusterID
				s.UID, s.Annotations, s.Addresses, s.Finalizers, s.Failure = newUID(), annotations, nil, nil, ""
			}
		}
		return nil
	})
}
