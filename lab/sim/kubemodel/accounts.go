package kubemodel

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hkctl/hkctl/controller/kube"
)

// account is a ServiceAccount, with when each of its tokens expires.
type account struct {
	kube.Account
	Tokens map[string]time.Time
}

// IssueToken implements kube.Accounts.
func (client *Client) IssueToken(ctx context.Context, wanted kube.Account, lifetime time.Duration) (string, error) {
	return put(ctx, client, func(c *Cluster) (string, error) {
		if lifetime < kube.MinTokenLifetime {
			return "", fmt.Errorf("spec.expirationSeconds: Invalid value: %.0f: may not specify a duration less than 10 minutes", lifetime.Seconds())
		}
		if c.Accounts[wanted.Name] == nil {
			c.Accounts[wanted.Name] = &account{wanted, map[string]time.Time{}}
		}
		token := cmp.Or(c.signingKeys...) + "." + rand.Text()
		c.Accounts[wanted.Name].Tokens[token] = time.Now().Add(lifetime)
		return token, nil
	})
}

// ListAccounts implements kube.Accounts.
func (client *Client) ListAccounts(ctx context.Context) ([]string, error) {
	return get(ctx, client, func(c *Cluster) ([]string, error) { return slices.Sorted(maps.Keys(c.Accounts)), nil })
}

// DeleteAccount implements kube.Accounts.
func (client *Client) DeleteAccount(ctx context.Context, name string) error {
	return client.do(ctx, func(c *Cluster) error {
		delete(c.Accounts, name)
		return nil
	})
}

// Authenticate returns the account that the API server takes a bearer token for, if any.
func (c *Cluster) Authenticate(token string) (found kube.Account, ok bool) {
	key, _, _ := strings.Cut(token, ".")
	c.read(func() {
		for _, a := range c.Accounts {
			if time.Now().Before(a.Tokens[token]) && (key == "" || slices.Contains(c.signingKeys, key)) {
				found, ok = a.Account, true
			}
		}
	})
	return found, ok
}

// SetSigningKeys names the keys of the API server that started last. It signs tokens with the first, and accepts all.
func (c *Cluster) SetSigningKeys(names []string) { c.read(func() { c.signingKeys = names }) }
