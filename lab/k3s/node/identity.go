//go:build linux

// Package node is the half of k3s that both roles run: containerd, the
// kubelet, kube-proxy and the pod network.
package node

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hkctl/hkctl/lab/k3s/config"
	"github.com/hkctl/hkctl/lab/k3s/overlay"
	"github.com/hkctl/hkctl/lab/k3s/pki"
	"github.com/hkctl/hkctl/lab/k3s/proc"
	"github.com/hkctl/hkctl/lab/k3s/signature"
	"github.com/hkctl/hkctl/lab/k3s/supervisor"
)

const identityDir = "/etc/rancher/node"

// Node is this machine as a member of the cluster.
type Node struct {
	Name string
	// IP is the first node-ip, else flannel-iface's address, else the default route's.
	IP string

	password string
	config   *config.Config
	release  proc.Release
	dir      string
	group    *proc.Group
	// runtimeReady closes when containerd has the images.
	runtimeReady chan struct{}
}

// New settles the node's name, address and password.
func New(group *proc.Group, c *config.Config, release proc.Release) (*Node, error) {
	n := &Node{
		Name: c.String("node-name"), config: c, release: release, group: group,
		dir: filepath.Join(c.String("data-dir"), "agent"), runtimeReady: make(chan struct{}),
	}
	var err error
	if n.Name == "" {
		if n.Name, err = os.Hostname(); err != nil {
			return nil, err
		}
	}
	if c.Bool("with-node-id") {
		id, err := remembered("id", 8)
		if err != nil {
			return nil, err
		}
		n.Name += "-" + id
	}
	n.Name = strings.ToLower(n.Name)
	if n.password, err = remembered("password", 26); err != nil {
		return nil, err
	}
	if ips := c.Split("node-ip"); len(ips) > 0 {
		n.IP = ips[0]
		return n, nil
	}
	iface, err := n.flannelInterface()
	if err != nil {
		return nil, err
	}
	n.IP, err = firstIPv4(iface)
	return n, err
}

// Request returns what the node tells a server about itself.
func (n *Node) Request() supervisor.Node {
	ips := slices.Concat([]string{n.IP}, n.config.Split("node-ip"), n.config.Split("node-external-ip"))
	return supervisor.Node{Name: n.Name, Password: n.password, IPs: ips}
}

// remembered returns a random text that is made once for the life of the disk.
func remembered(name string, length int) (string, error) {
	path := filepath.Join(identityDir, name)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data = []byte(strings.ToLower(rand.Text()[:length]) + "\n")
		err = pki.WriteFile(path, data)
	}
	return strings.TrimSpace(string(data)), err
}

func (n *Node) flannelInterface() (*net.Interface, error) {
	name := n.config.String("flannel-iface")
	if name == "" {
		return overlay.DefaultInterface()
	}
	iface, err := net.InterfaceByName(name)
	if err != nil {
		return nil, errors.New(signature.NoInterface(name))
	}
	return iface, nil
}

func addresses(iface *net.Interface) []net.IP {
	all, _ := iface.Addrs() // An interface that vanished has no address.
	var ips []net.IP
	for _, address := range all {
		if network, ok := address.(*net.IPNet); ok {
			ips = append(ips, network.IP)
		}
	}
	return ips
}

func firstIPv4(iface *net.Interface) (string, error) {
	for _, ip := range addresses(iface) {
		if ip.To4() != nil && ip.IsGlobalUnicast() {
			return ip.String(), nil
		}
	}
	return "", fmt.Errorf("can't find ip for interface %s", iface.Name)
}

// ownInterface returns the interface that has the node's address.
func (n *Node) ownInterface() (*net.Interface, error) {
	all, err := net.Interfaces()
	if err != nil {
		return nil, err
	}
	for _, iface := range all {
		if slices.ContainsFunc(addresses(&iface), net.ParseIP(n.IP).Equal) {
			return &iface, nil
		}
	}
	return nil, errors.New(signature.NoNodeIP(n.IP))
}
