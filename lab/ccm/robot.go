package ccm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud"
	hrobot "github.com/syself/hrobot-go"
	"github.com/syself/hrobot-go/models"
	corev1 "k8s.io/api/core/v1"
	cloudprovider "k8s.io/cloud-provider"

	"github.com/hkctl/hkctl/lab/robot"
)

const (
	robotPrefix       = "hrobot://"
	legacyRobotPrefix = "hcloud://bm-"
	robotEnabled      = "ROBOT_ENABLED"
)

var errNoRobot = errors.New("no robot client configured, make sure to enable Robot support in the configuration")

// robotAccount answers from one listing for a time, as the real CCM does.
type robotAccount struct {
	api    hrobot.RobotClient
	maxAge time.Duration
	// turn is held across requests. A mutex would stop virtual time.
	turn    chan struct{}
	servers []models.Server
	read    time.Time
}

func (c *Cloud) robotIsOn() bool {
	on, _ := strconv.ParseBool(c.getenv(robotEnabled)) // Unset is off.
	return on
}

func (c *Cloud) connectRobot(transport http.RoundTripper) error {
	user, password := c.getenv("ROBOT_USER"), c.getenv("ROBOT_PASSWORD")
	maxAge, err := time.ParseDuration(cmp.Or(c.getenv("ROBOT_CACHE_TIMEOUT"), "5m"))
	switch {
	case err != nil:
		return fmt.Errorf("failed to parse ROBOT_CACHE_TIMEOUT: %w", err)
	case !c.robotIsOn():
	case (user == "") != (password == ""):
		return errors.New(`both "ROBOT_USER" and "ROBOT_PASSWORD" must be provided, or neither`)
	case c.getenv("HCLOUD_NETWORK") != "" && c.enabled(routesEnabled):
		return errors.New("using Routes with Robot is not supported")
	case user != "":
		api := hrobot.NewBasicAuthClientWithCustomHttpClient(user, password, &http.Client{Transport: transport, Timeout: 15 * time.Second})
		// The real one has no setting for this address.
		api.SetBaseURL(strings.TrimSuffix(c.getenv("HCLOUD_ENDPOINT"), "/v1") + robot.Path)
		c.robot = &robotAccount{api: api, maxAge: maxAge, turn: make(chan struct{}, 1)}
	}
	return nil
}

func (a *robotAccount) list() ([]models.Server, error) {
	a.turn <- struct{}{}
	defer func() { <-a.turn }()
	if time.Since(a.read) >= a.maxAge {
		servers, err := a.api.ServerGetList()
		if err != nil {
			return nil, err
		}
		a.servers, a.read = servers, time.Now()
	}
	return a.servers, nil
}

func robotNumber(providerID string) (int, bool) {
	for _, prefix := range []string{robotPrefix, legacyRobotPrefix} {
		if text, ok := strings.CutPrefix(providerID, prefix); ok {
			number, err := strconv.Atoi(text)
			return number, err == nil
		}
	}
	return 0, false
}

// robotServerOf is nil also for a server whose name in Robot is not its Node's. A Node that is not Ready is then deleted.
func (c *Cloud) robotServerOf(node *corev1.Node) (*models.Server, error) {
	if c.robot == nil {
		return nil, errNoRobot
	}
	number, numbered := robotNumber(node.Spec.ProviderID)
	servers, err := c.robot.list()
	if numbered && models.IsError(err, models.ErrorCodeServerNotFound) {
		return nil, nil
	}
	i := slices.IndexFunc(servers, func(s models.Server) bool { return s.Name == node.Name && (!numbered || s.ServerNumber == number) })
	if i < 0 {
		return nil, err
	}
	return &servers[i], nil
}

func robotMetadata(server *models.Server, node *corev1.Node) *cloudprovider.InstanceMetadata {
	addresses := []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: server.Name}, {Type: corev1.NodeExternalIP, Address: server.ServerIP}}
	if internal := internalIP(node); internal != "" && internal != server.ServerIP {
		addresses = append(addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: internal})
	}
	zone := strings.ToLower(server.Dc)
	region, _, _ := strings.Cut(zone, "-")
	return &cloudprovider.InstanceMetadata{
		ProviderID: robotPrefix + strconv.Itoa(server.ServerNumber), NodeAddresses: addresses,
		InstanceType: strings.ReplaceAll(server.Product, " ", "-"), Zone: zone, Region: region,
		AdditionalLabels: map[string]string{providedBy: "robot"},
	}
}

func internalIP(node *corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

// robotTargets returns the addresses at which a load balancer should reach the nodes that are dedicated servers.
func (c balancers) robotTargets(nodes []*corev1.Node, private bool) (addresses []string, err error) {
	var servers []models.Server
	if c.robot != nil {
		if servers, err = c.robot.list(); err != nil {
			return nil, fmt.Errorf("hcops/LoadBalancerOps.ReconcileHCLBTargets: failed to get list of dedicated servers: %w", err)
		}
	}
	for _, node := range nodes {
		number, isRobot := robotNumber(node.Spec.ProviderID)
		i := slices.IndexFunc(servers, func(s models.Server) bool { return s.ServerNumber == number })
		switch {
		case !isRobot || !c.robotIsOn() || c.robot != nil && i < 0:
		case private && internalIP(node) != "":
			addresses = append(addresses, internalIP(node))
		case i >= 0:
			addresses = append(addresses, servers[i].ServerIP)
		}
	}
	return addresses, nil
}

// dropIPTargets removes every address that is not wanted, even with Robot off, and returns the wanted ones that are missing.
func (c balancers) dropIPTargets(ctx context.Context, lb *hcloud.LoadBalancer, wanted []string) (missing []string, err error) {
	missing = slices.Clone(wanted)
	for _, target := range lb.Targets {
		if target.Type != hcloud.LoadBalancerTargetTypeIP {
			continue
		}
		if i := slices.Index(missing, target.IP.IP); i >= 0 {
			missing = slices.Delete(missing, i, i+1)
		} else if err := c.await(ctx)(c.client.LoadBalancer.RemoveIPTarget(ctx, lb, net.ParseIP(target.IP.IP))); err != nil {
			return nil, err
		}
	}
	return missing, nil
}
