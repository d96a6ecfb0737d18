package config

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/internal/model/config/rules"
	"github.com/hkctl/hkctl/controller/internal/model/config/yamldoc"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
)

// mendSpellings gives its one usual spelling to each setting that people write in several ways.
func (d *document) mendSpellings(c *spec.Cluster) {
	version := strings.ToLower(strings.TrimSpace(c.K3s.Version))
	c.K3s.Version = cmp.Or(rules.MendK3sVersion(version), version)
	if tag := "v" + c.Autoscaler.Version; rules.ExactVersion(tag) {
		c.Autoscaler.Version = tag
	}
	lists := [][]string{c.K3s.KubeletArgs, c.Autoscaler.ExtraArgs}
	for _, p := range c.PoolsByPath() {
		lists = append(lists, p.KubeletArgs)
	}
	for _, args := range lists {
		for i := range args {
			args[i] = strings.TrimLeft(args[i], "-")
		}
	}
	for _, node := range c.Nodes() {
		for _, r := range []*spec.Reservation{&node.KubeReserved, &node.SystemReserved} {
			r.Memory, r.EphemeralStorage = byteQuantity(r.Memory), byteQuantity(r.EphemeralStorage)
		}
	}
	for i, rule := range c.Firewall.Rules {
		if from, to, isRange := strings.Cut(rule.Port, "-"); isRange {
			c.Firewall.Rules[i].Port = strings.TrimSpace(from) + "-" + strings.TrimSpace(to)
		}
	}
	for _, name := range []*string{&c.API.Hostname, &c.Ingress.LoadBalancer.Hostname, &c.Network.ClusterDomain, &c.ReverseDNSDomain} {
		*name = cmp.Or(strings.TrimSuffix(bareHost(*name, "https://"), "."), *name)
	}
	if w := c.Rollout.Window; w != nil && strings.EqualFold(w.Timezone, "UTC") {
		w.Timezone = "UTC"
	}
	quoteAnnotations(c.Addons[spec.AddonTraefik].Values)
	if s3 := c.Backup.S3; s3 != nil {
		d.mendBucket(s3)
	}
}

// quoteAnnotations makes text of those of Traefik's Service. Its chart passes them on as they are typed, and Kubernetes takes only text.
func quoteAnnotations(traefik spec.Values) {
	service, _ := traefik["service"].(map[string]any)
	annotations, _ := service["annotations"].(map[string]any)
	for key, value := range annotations {
		switch value := value.(type) {
		case bool:
			annotations[key] = strconv.FormatBool(value)
		case float64:
			annotations[key] = strconv.FormatFloat(value, 'f', -1, 64)
		}
	}
}

func (d *document) mendBucket(s3 *spec.S3) {
	const insecure = "backup.s3.insecure"
	line, written := d.lines[insecure]
	for _, scheme := range []string{"https://", "http://"} {
		if !hasScheme(s3.Endpoint, scheme) {
			continue
		}
		plain := scheme == "http://"
		if written && plain != s3.Insecure && !d.unread[insecure] {
			d.refuse(place{Node: &yamldoc.Node{Line: line}, path: insecure}, finding.FileConflict, "Remove `insecure`, and let the endpoint say which.",
				"the endpoint starts with %s, and %s is %t", scheme, insecure, s3.Insecure)
		}
		s3.Endpoint, s3.Insecure = bareHost(s3.Endpoint, scheme), plain
		break
	}
	s3.Endpoint, s3.Bucket = bareHost(s3.Endpoint, ""), bareHost(s3.Bucket, "s3://")
}

func hasScheme(address, scheme string) bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(address)), scheme)
}

// bareHost drops a scheme and a final slash, as an address has them when it is copied from a browser.
func bareHost(address, scheme string) string {
	if address = strings.TrimSpace(address); hasScheme(address, scheme) {
		address = address[len(scheme):]
	}
	return strings.TrimSuffix(address, "/")
}

var byteUnit = regexp.MustCompile(`(?i)^([\d.]+) ?([kmgt])(ib|i|b)$`)

// byteQuantity writes 1GB or 512 MiB as Kubernetes takes it. As in every size of the file, GB means Gi.
func byteQuantity(text string) string {
	if match := byteUnit.FindStringSubmatch(text); match != nil {
		return match[1] + strings.ToUpper(match[2]) + "i"
	}
	return text
}

// choiceFor returns the choice that a word in lower case can only mean, or nothing.
func choiceFor(chooser Chooser, word string) string {
	if _, isDay := chooser.(spec.Weekday); isDay {
		for day := range time.Weekday(7) {
			if name := strings.ToLower(day.String()); len(word) >= 2 && strings.HasPrefix(name+"s", word) {
				return name[:3]
			}
		}
	}
	joined := strings.NewReplacer("-", "", "_", "", " ", "")
	for _, choice := range chooser.Choices() {
		if joined.Replace(choice) == joined.Replace(word) {
			return choice
		}
	}
	return ""
}
