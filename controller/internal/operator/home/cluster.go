package home

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/hkctl/hkctl/controller/internal/adapter/pki"
	"github.com/hkctl/hkctl/proto/version"
)

// format is the version of a saved Cluster. Fields may be added without raising it.
const format = 1

// Cluster is all that an operator's machine keeps of one cluster. The Hetzner token is never among it.
type Cluster struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	ID      string `json:"id"`
	// Project is the Fingerprint of the token that last saw the cluster.
	Project string `json:"project,omitempty"`
	// CA is the cluster's CA certificate in PEM.
	CA       string `json:"ca"`
	Operator Pair   `json:"operator"`
	// Controllers are host:port, as last heard.
	Controllers []string `json:"controllers,omitempty"`
	// Setup is dropped once a controller has claimed the cluster.
	Setup *Setup `json:"setup,omitempty"`
	// Transient marks one that came from the environment. Save and Remove leave the disk alone for it.
	Transient bool `json:"-"`
	// Successor is kept while a restore makes a server in place of the lost control planes.
	Successor *Successor `json:"successor,omitempty"`
}

// Successor is what a restore onto new servers needs in order to go on after it was killed.
type Successor struct {
	Server string `json:"server"`
	// Claim is the throwaway key in its user data, and Token its join token.
	Claim Pair   `json:"claim"`
	Token string `json:"token"`
	// NATToken is the join token of a NAT server, if the restore has to make one.
	NATToken string `json:"nat_token,omitempty"`
}

// Setup is what a first apply needs in order to go on after it was killed.
type Setup struct {
	CAKey             string `json:"ca_key"`
	K3sServerPassword string `json:"k3s_server_password"`
	K3sAgentPassword  string `json:"k3s_agent_password"`
	// Claim is the throwaway key in the first server's user data.
	Claim Pair `json:"claim"`
	// FirstToken and NATToken are the join tokens of the servers that hkctl makes itself.
	FirstToken string `json:"first_token"`
	NATToken   string `json:"nat_token"`
	// Network and FirstServer are the settings that those were made with, which a rerun cannot change. FirstName is that server's.
	Network     []Setting `json:"network,omitempty"`
	FirstName   string    `json:"first_name,omitempty"`
	FirstServer []Setting `json:"first_server,omitempty"`
}

// Setting is one value of a cluster file.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Pair is a certificate and its key, both in PEM.
type Pair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// PairOf converts a pair for saving.
func PairOf(pair pki.Pair) Pair {
	return Pair{Certificate: string(pair.Certificate), Key: string(pair.Key)}
}

// PKI converts a saved pair for use.
func (p Pair) PKI() pki.Pair { return pki.Pair{Certificate: []byte(p.Certificate), Key: []byte(p.Key)} }

// Fingerprint stands for a Hetzner project, which has no ID that a token could ask for.
func Fingerprint(endpoint, token string) string {
	sum := sha256.Sum256([]byte("hkctl project\x00" + endpoint + "\x00" + token))
	return hex.EncodeToString(sum[:8])
}

// word matches what may be part of a file's name.
var word = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

// Decode reads a saved cluster of this format or an older one.
func Decode(data []byte) (*Cluster, error) {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, errors.New("it is not valid JSON") // The parser's message may quote a key.
	}
	known := version.Format{Of: "it", Newest: format, IfNewer: "use a newer hkctl", IfNone: "get a new credential from `hkctl access grant`"}
	if err := known.Check(head.Version); err != nil {
		return nil, err
	}
	var cluster Cluster
	if err := json.Unmarshal(data, &cluster); err != nil || !word.MatchString(cluster.Name) || !word.MatchString(cluster.ID) {
		return nil, errors.New("it does not hold a cluster's credentials")
	}
	if _, err := cluster.Operator.PKI().TLS(); err != nil {
		return nil, fmt.Errorf("its certificate or key is damaged: %w", err)
	}
	return &cluster, nil
}

// Encode returns the cluster as it is saved.
func (c Cluster) Encode() []byte {
	c.Version = format
	data, _ := json.MarshalIndent(c, "", "  ") // Strings and numbers always encode.
	return append(data, '\n')
}
