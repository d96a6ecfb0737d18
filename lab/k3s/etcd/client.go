// Package etcd drives the local etcd member through its JSON gateway.
package etcd

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

// GatewayURL is where k3s has etcd serve HTTP.
const GatewayURL = "https://127.0.0.1:2382"

const callTimeout = 15 * time.Second

// ID identifies a member. The gateway writes 64-bit numbers as strings.
type ID string

// Member is one member of the cluster. It has no name until it first starts.
type Member struct {
	ID         ID       `json:"ID"`
	Name       string   `json:"name,omitzero"`
	PeerURLs   []string `json:"peerURLs,omitzero"`
	ClientURLs []string `json:"clientURLs,omitzero"`
	IsLearner  bool     `json:"isLearner,omitzero"`
}

// Status is the local member's view of itself.
type Status struct {
	Header struct {
		MemberID ID `json:"member_id"`
	}
	Leader    ID
	IsLearner bool
}

// Leads reports whether the local member is the leader.
func (s Status) Leads() bool { return s.Leader != "" && s.Leader == s.Header.MemberID }

// KeyValue is one stored entry.
type KeyValue struct {
	Key   []byte `json:"key"`
	Value []byte `json:"value"`
}

// request has the fields of every call that we make.
type request struct {
	ID        ID       `json:"ID,omitzero"`
	TargetID  ID       `json:"targetID,omitzero"`
	PeerURLs  []string `json:"peerURLs,omitzero"`
	IsLearner bool     `json:"isLearner,omitzero"`
	Key       []byte   `json:"key,omitzero"`
	RangeEnd  []byte   `json:"range_end,omitzero"`
	Value     []byte   `json:"value,omitzero"`
}

type reply struct {
	Status
	Members []Member
	KVs     []KeyValue
}

// Client calls the local member.
type Client struct{ http *http.Client }

// NewClient returns a client that authenticates with config.
func NewClient(config *tls.Config) *Client {
	return &Client{&http.Client{Transport: &http.Transport{TLSClientConfig: config}}}
}

// Status works on a learner and without quorum too.
func (c *Client) Status(ctx context.Context) (Status, error) {
	r, err := c.call(ctx, "maintenance/status", request{})
	return r.Status, err
}

// Members lists the cluster as the local member knows it.
func (c *Client) Members(ctx context.Context) ([]Member, error) {
	r, err := c.call(ctx, "cluster/member/list", request{})
	return r.Members, err
}

// AddLearner announces a new member, and returns all members.
func (c *Client) AddLearner(ctx context.Context, peerURL string) ([]Member, error) {
	r, err := c.call(ctx, "cluster/member/add", request{PeerURLs: []string{peerURL}, IsLearner: true})
	return r.Members, err
}

// Promote makes a learner a voter. It fails until the learner has caught up.
func (c *Client) Promote(ctx context.Context, id ID) error {
	return c.do(ctx, "cluster/member/promote", request{ID: id})
}

// Remove takes a member out of the cluster.
func (c *Client) Remove(ctx context.Context, id ID) error {
	return c.do(ctx, "cluster/member/remove", request{ID: id})
}

// SetPeerURL changes a member's address.
func (c *Client) SetPeerURL(ctx context.Context, id ID, peerURL string) error {
	return c.do(ctx, "cluster/member/update", request{ID: id, PeerURLs: []string{peerURL}})
}

// MoveLeader hands the lead, which the local member must have, to another.
func (c *Client) MoveLeader(ctx context.Context, to ID) error {
	return c.do(ctx, "maintenance/transfer-leadership", request{TargetID: to})
}

// List returns the entries under a prefix.
func (c *Client) List(ctx context.Context, prefix string) ([]KeyValue, error) {
	r, err := c.call(ctx, "kv/range", request{Key: []byte(prefix), RangeEnd: []byte(prefix + "\xff")})
	return r.KVs, err
}

// Put stores an entry.
func (c *Client) Put(ctx context.Context, entry KeyValue) error {
	return c.do(ctx, "kv/put", request{Key: entry.Key, Value: entry.Value})
}

// Delete removes an entry.
func (c *Client) Delete(ctx context.Context, key []byte) error {
	return c.do(ctx, "kv/deleterange", request{Key: key})
}

// Snapshot writes the database in the form that etcdutl restores.
func (c *Client) Snapshot(ctx context.Context, w io.Writer) error {
	body, err := c.open(ctx, "maintenance/snapshot", request{})
	if err != nil {
		return err
	}
	defer body.Close()
	for stream := json.NewDecoder(body); ; {
		var chunk struct {
			Result struct{ Blob []byte }
			Error  struct{ Message string }
		}
		switch err := stream.Decode(&chunk); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case chunk.Error.Message != "":
			return errors.New(chunk.Error.Message)
		}
		if _, err := w.Write(chunk.Result.Blob); err != nil {
			return err
		}
	}
}

func (c *Client) do(ctx context.Context, path string, in request) error {
	_, err := c.call(ctx, path, in)
	return err
}

func (c *Client) call(ctx context.Context, path string, in request) (reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var out reply
	body, err := c.open(ctx, path, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&out)
	return out, err
}

func (c *Client) open(ctx context.Context, path string, in request) (io.ReadCloser, error) {
	data, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, GatewayURL+"/v3/"+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(post)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal struct{ Message string }
	if json.NewDecoder(response.Body).Decode(&refusal) != nil {
		return nil, fmt.Errorf("etcd %s: %s", path, response.Status)
	}
	return nil, errors.New(refusal.Message)
}
