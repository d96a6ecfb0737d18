package rules

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/robfig/cron/v3"

	"github.com/hkctl/hkctl/controller/internal/model/finding"
	"github.com/hkctl/hkctl/controller/internal/model/spec"
	"github.com/hkctl/hkctl/proto/layout"
)

// minCertificateLifetime leaves time for one renewal, with its retries.
const minCertificateLifetime = 10 * time.Second

var (
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	shellStyle   = regexp.MustCompile(`^\$\{?([A-Z_][A-Z0-9_]*)\}?$`)
	bucketName   = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{1,61}[A-Za-z0-9]$`)
)

func (c *checker) api() {
	lb := c.API.LoadBalancer
	c.hetzner("api.load_balancer.type", lb.Type, "lb11")
	c.ownLocation("api.load_balancer.location", lb.Location)
	if lb.Enabled && !lb.Public.On() && !c.Network.Private.On() {
		c.report(finding.FileConflict, "api.load_balancer.public", "the load balancer would have no address at all").fix("Remove `public`, or use a private network.")
	}
	host := func(path, name string) {
		if _, err := netip.ParseAddr(name); err != nil {
			c.hostname(path, name)
		}
	}
	host("api.hostname", c.API.Hostname)
	for i, name := range c.API.TLSNames {
		host(index("api.tls_names", i), strings.TrimPrefix(name, "*."))
	}
	if oidc := c.API.OIDC; oidc != nil {
		c.address("api.oidc.issuer_url", oidc.IssuerURL, "https")
		c.argument("api.oidc", "oidc="+oidc.ClientID+oidc.UsernameClaim+oidc.UsernamePrefix+oidc.GroupsClaim+oidc.GroupsPrefix)
		if oidc.ClientID == "" {
			c.report(finding.FileKeyMissing, "api.oidc.client_id", "api.oidc.client_id is empty").fix("Give the client's ID.")
		}
	}
}

func (c *checker) operations() {
	if w := c.Rollout.Window; w != nil {
		if _, err := time.LoadLocation(w.Timezone); err != nil || w.Timezone == "Local" {
			c.report(finding.FileValue, "rollout.window.timezone", "%s is not a time zone", quote(w.Timezone)).fix("Give one such as UTC or Europe/Berlin.")
		}
	}
	if lifetime := c.Controller.NodeCertificateLifetime; lifetime.Std() < minCertificateLifetime {
		c.report(finding.FileValue, "controller.node_certificate_lifetime", "a certificate that lasts %s cannot be renewed in time", lifetime).fix("Give 10s or more; 30d suits most clusters.")
	}
	taken := []int{layout.APIPort, layout.ControllerPort, layout.UploadPort, 2379, 2380, 6444, 10250}
	if port := c.Controller.Metrics.Port; port < 1024 || port > 65535 || slices.Contains(taken, port) {
		c.report(finding.FileValue, "controller.metrics.port", "the controller cannot serve metrics on port %d", port).fix("Use a free port from 1024 to 65535.")
	}
	c.backup()
}

func (c *checker) backup() {
	b := c.Backup
	// The parser panics on a time zone with nothing after it, and the schedule is in UTC anyway.
	valid := !strings.Contains(b.Schedule, "TZ=")
	if valid {
		schedule, err := cron.ParseStandard(b.Schedule)
		valid = err == nil && !schedule.Next(time.Unix(0, 0).UTC()).IsZero()
	}
	if !valid {
		c.report(finding.FileValue, "backup.schedule", "%s is not a cron schedule that ever comes due", quote(b.Schedule)).fix(`Give five fields in quotes, such as "0 */12 * * *", or @daily.`)
	}
	for i, recipient := range b.Recipients {
		// A mistaken value may be the private key, so it is not quoted.
		if _, err := age.ParseX25519Recipient(recipient); err != nil {
			at := index("backup.recipients", i)
			c.report(finding.FileValue, at, "%s is not a public age key", at).fix("Give the age1... key that `age-keygen -y` prints.")
		}
	}
	if b.S3 == nil {
		return
	}
	if !registryHost.MatchString(b.S3.Endpoint) || b.S3.Endpoint == "*" {
		c.report(finding.FileValue, "backup.s3.endpoint", "backup.s3.endpoint is not a host").
			fix("Give the host and port with no path, such as https://fsn1.your-objectstorage.com. The bucket goes in `bucket`.")
	}
	if !bucketName.MatchString(b.S3.Bucket) {
		c.report(finding.FileValue, "backup.s3.bucket", "%s is not a bucket's name", quote(b.S3.Bucket)).fix("Give only the name; a path in the bucket goes in `folder`.")
	}
	if b.S3.AccessKey.IsZero() || b.S3.SecretKey.IsZero() {
		c.report(finding.FileKeyMissing, "backup.s3", "backup.s3 needs access_key and secret_key").fix("Give each as {env: NAME}.").uses("backup.s3.access_key", "backup.s3.secret_key")
	}
}

func (c *checker) secrets() {
	c.MapSecrets(func(path string, s spec.Secret) spec.Secret {
		// What was put in place of a variable's name may be the secret itself, so it is not quoted.
		if s.Env != "" && !variableName.MatchString(s.Env) {
			c.report(finding.FileValue, path, "%s does not name an environment variable", path).fix("Write {env: NAME}, with no $.")
		}
		if match := shellStyle.FindStringSubmatch(s.Reveal()); match != nil && !s.IsReference() {
			c.report(finding.FileRisk, path, "%s looks like a variable, but is taken as the secret itself", path).fix("Write {env: NAME}.")
		}
		return s
	})
}
