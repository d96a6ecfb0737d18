package kube

import (
	"context"
	"time"
)

// Accounts manages the ServiceAccounts that stand for operators in Kubernetes.
type Accounts interface {
	// IssueToken makes the account and its role bindings where they are missing,
	// and returns a new bearer token for it.
	IssueToken(ctx context.Context, account Account, lifetime time.Duration) (string, error)
	// ListAccounts names the accounts that IssueToken made.
	ListAccounts(ctx context.Context) ([]string, error)
	// DeleteAccount ends all of an account's tokens. It succeeds if the account is already gone.
	DeleteAccount(ctx context.Context, name string) error
}

// Account is a ServiceAccount in SystemNamespace.
type Account struct {
	Name string
	// Admin binds it to cluster-admin. Otherwise it has the role "view", and may read Nodes.
	Admin bool
}

// MinTokenLifetime is the shortest that the API server grants.
const MinTokenLifetime = 10 * time.Minute
