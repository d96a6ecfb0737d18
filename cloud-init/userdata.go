// Package cloudinit writes and reads the user data of a cluster's servers.
//
// Any process on a node can read user data, and one bad character voids all of
// it. So it is serialised from checked values, and holds no text of the user's.
package cloudinit

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/netip"
	"regexp"

	"github.com/hkctl/hkctl/proto/layout"
)

// MaxSize is the most user data that Hetzner accepts, in bytes.
const MaxSize = 32 << 10

// UserData is all that differs from one server's user data to another's.
type UserData struct {
	Join layout.Join
	// Claim is set on a cluster's first server alone.
	Claim *layout.Claim
	// Stock marks an image with no agent. The first server then waits for an
	// upload, and every other one downloads the agent from a controller.
	Stock bool
	// Pins are the only programs that the first server accepts. With them, a snapshot's own are replaced before they run.
	Pins Pins
}

// Pins are the SHA-256 of each program, in hexadecimal.
type Pins struct {
	Agent      string `json:"hk-agent"`
	Controller string `json:"hk-controller"`
}

// Units returns the units that the server runs once it has its programs.
func (u UserData) Units() []string {
	if u.Claim != nil {
		return []string{layout.ControllerUnit, layout.AgentUnit}
	}
	return []string{layout.AgentUnit}
}

// UploadPort is where a first server listens for its programs. A snapshot's firewall admits
// only the controller's port, which is free until the upload is done.
func UploadPort(stock bool) int {
	if stock {
		return layout.UploadPort
	}
	return layout.ControllerPort
}

// AwaitsUpload reports whether the server listens on UploadPort for its programs.
func (u UserData) AwaitsUpload() bool { return u.Claim != nil && (u.Stock || u.Pins != Pins{}) }

func (u UserData) runsInstaller() bool { return u.Stock || u.AwaitsUpload() }

var (
	tokenPattern  = regexp.MustCompile(`^[A-Za-z0-9._:=+/-]+$`)
	sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func (u UserData) check() error {
	var errs []error
	if len(u.Join.Controllers) == 0 {
		errs = append(errs, errors.New("no controller is named"))
	}
	for _, address := range u.Join.Controllers {
		if parsed, err := netip.ParseAddrPort(address); err != nil || parsed.Addr().Zone() != "" {
			errs = append(errs, fmt.Errorf("controller %q is not an IP address and port", address))
		}
	}
	if gateway, err := netip.ParseAddr(u.Join.Gateway); u.Join.Gateway != "" && (err != nil || !gateway.Is4()) {
		errs = append(errs, fmt.Errorf("gateway %q is not an IPv4 address", u.Join.Gateway))
	}
	if !tokenPattern.MatchString(u.Join.Token) {
		errs = append(errs, errors.New("the join token is empty or malformed"))
	}
	errs = append(errs, checkPEM("the CA certificate", u.Join.CA))
	if u.Claim != nil {
		errs = append(errs,
			checkPEM("the claim's CA certificate", u.Claim.CA),
			checkPEM("the claim's certificate", u.Claim.Certificate),
			checkPEM("the claim's key", u.Claim.Key))
	}
	if u.AwaitsUpload() && (!sha256Pattern.MatchString(u.Pins.Agent) || !sha256Pattern.MatchString(u.Pins.Controller)) {
		errs = append(errs, errors.New("a first server that awaits an upload needs the SHA-256 of both programs"))
	}
	return errors.Join(errs...)
}

func checkPEM(what, text string) error {
	if block, _ := pem.Decode([]byte(text)); block == nil {
		return fmt.Errorf("%s is not PEM", what)
	}
	return nil
}
