package rules

import (
	"strconv"

	"github.com/hkctl/hkctl/controller/internal/model/catalogue"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/firewall"
	"github.com/hkctl/hkctl/controller/internal/model/hetznerdata"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// CheckBalancers returns the problems of the load balancers that the file's Services ask for.
// It is apart from Check, since it needs the manifests that the file only names.
// Only in a sound cluster, with no other error, can the add-ons' final values be worked out.
func CheckBalancers(cluster *spec.Cluster, sound bool) []Problem {
	c := &checker{Cluster: cluster}
	services := catalogue.BalancedServices(cluster)
	c.balancerNames(services)
	c.sourceRanges()
	if !c.Network.Private.On() {
		c.publicBalancers(services)
	}
	// Without Hetzner's CCM, another one serves them.
	if !sound || len(c.problems) > 0 || !c.AddonEnabled(spec.AddonCCM) {
		return c.result()
	}
	services = catalogue.WithFinalIngress(cluster, services)
	if c.ServiceLB() {
		open := firewall.Rules(cluster, nil)
		for _, service := range services {
			c.servedByNodes(service, open)
		}
	} else if len(services) > 0 {
		c.balancerTargets(services[0])
		for _, service := range services {
			c.servedByHetzner(service)
		}
	}
	return c.result()
}

func (c *checker) balancerNames(services []catalogue.BalancedService) {
	users := map[string]string{}
	if c.API.LoadBalancer.Enabled {
		users[hetznerdata.APIBalancerName(c.Name)] = "the Kubernetes API"
	}
	for _, service := range services {
		name := service.BalancerName()
		if other := users[name]; name != "" && other != "" && other != service.Subject {
			c.report(finding.FileConflict, service.Path, "%s and %s both name the load balancer %s, and each would remove the other's ports", other, service.Subject, quote(name)).
				fix("Give each its own `", catalogue.BalancerPrefix, "name`, or leave it out.")
		}
		users[name] = service.Subject
	}
}

// publicBalancers refuses what needs a private network. The CCM would create the load balancer, which bills, and never get it to work.
func (c *checker) publicBalancers(services []catalogue.BalancedService) {
	refuse := func(at, subject, setting string) {
		c.report(finding.FileConflict, at, "%s sets %s, and the cluster has no private network", subject, setting).
			fix("Remove that setting, or `network.private: false`.").uses("network.private")
	}
	for _, service := range services {
		for _, key := range sortedKeys(service.Settings) {
			switch value := service.Settings[key]; {
			case (key == "use-private-ip" || key == "disable-public-network") && onForCCM(value),
				(key == "private-ipv4" || key == "private-subnet-ip-range") && value != "":
				refuse(service.Path, service.Subject, catalogue.BalancerPrefix+key)
			}
		}
	}
	for _, variable := range []string{"HCLOUD_LOAD_BALANCERS_USE_PRIVATE_IP", "HCLOUD_LOAD_BALANCERS_DISABLE_PUBLIC_NETWORK"} {
		if onForCCM(catalogue.CCMSetting(c.Cluster, variable)) {
			refuse("addons.hcloud-ccm.values.env."+variable, string(spec.AddonCCM), variable)
		}
	}
}

// onForCCM reads a switch as the CCM does.
func onForCCM(text string) bool {
	on, err := strconv.ParseBool(text)
	return on && err == nil
}
