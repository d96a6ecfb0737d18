package kube

import (
	"context"
	"errors"
)

// Errors of installing a release or applying a manifest. Any other is taken as passing.
var (
	// ErrChartNotFound says that the repository answered, and has no such chart or version.
	ErrChartNotFound = errors.New("chart not found")
	// ErrChartUnreachable says that the repository could not be read.
	ErrChartUnreachable = errors.New("chart repository unreachable")
	// ErrRejected says that the chart or the API server refuses the values or objects as they are.
	ErrRejected = errors.New("rejected")
	// ErrUnknownKind says that an object's kind is not installed, or not yet.
	ErrUnknownKind = errors.New("unknown kind")
)

// Releases manages Helm releases.
type Releases interface {
	// InstallRelease installs or upgrades, creating the namespace, and returns
	// without waiting for pods. It recovers a release that was left pending, and
	// never uninstalls one that failed. It returns an *UnapprovedError in place of a loss.
	InstallRelease(ctx context.Context, request ReleaseRequest) (Release, error)
	// InstallLosses returns what InstallRelease would lose, and changes nothing.
	InstallLosses(ctx context.Context, request ReleaseRequest) ([]Loss, error)
	// GetRelease returns ErrNotFound unless the release exists and is hkctl's.
	GetRelease(ctx context.Context, namespace, name string) (Release, error)
	// ListReleases returns those that InstallRelease made and that were not forgotten.
	ListReleases(ctx context.Context) ([]Release, error)
	// UninstallRelease succeeds if the release is already gone, as does ForgetRelease.
	// It returns an *UnapprovedError in place of a loss.
	UninstallRelease(ctx context.Context, namespace, name string, approval Approval) error
	// UninstallLosses returns what UninstallRelease would lose, and changes nothing.
	UninstallLosses(ctx context.Context, namespace, name string) ([]Loss, error)
	// ForgetRelease leaves the release and its objects as they are, for another tool to manage.
	ForgetRelease(ctx context.Context, namespace, name string) error
}

// Chart says where a Helm chart is.
type Chart struct {
	// Repository is an HTTP(S) Helm repository, or an oci:// address that Name is appended to.
	Repository string
	Name       string
	Version    string
	Username   string
	Password   string
}

// Kinds are CustomResourceDefinitions that a chart uses and does not bring. As with a chart's
// crds/ folder, those that are missing are created first, and none is changed or deleted.
type Kinds struct {
	// Chart names a chart of nothing but definitions, with the same repository and version.
	Chart string
	YAML  string
	// Gateway is set for a chart that needs the Gateway API's. Those that hkctl created are also upgraded.
	Gateway GatewayKinds
}

// ReleaseRequest is a release as it should be.
type ReleaseRequest struct {
	Namespace string
	Name      string
	Chart     Chart
	Kinds     Kinds
	// Values is a JSON object.
	Values []byte
	// Fingerprint is stored with the release. It must be a valid label value.
	Fingerprint string
	Approval    Approval
}

// Release is the latest revision of a Helm release.
type Release struct {
	Namespace    string
	Name         string
	ChartVersion string
	Fingerprint  string
	// Deployed is false for a release that failed or was left pending.
	Deployed bool
	Objects  []Object
}

// Manifests manages named sets of objects.
type Manifests interface {
	// ApplyManifest applies on the server side, and deletes what the last apply of that name had and this one lacks.
	// In place of a loss it returns an *UnapprovedError: before it applies anything if a Service
	// would change its type or a Gateway its class, and otherwise once it has done all the rest.
	ApplyManifest(ctx context.Context, request ManifestRequest) (Manifest, error)
	ListManifests(ctx context.Context) ([]Manifest, error)
	// DeleteManifest deletes all its objects, other than those that another manifest
	// has too. It succeeds if there is no such manifest, as does ForgetManifest.
	// It deletes nothing, and returns an *UnapprovedError, if any loss is not approved.
	DeleteManifest(ctx context.Context, name string, approval Approval) error
	// ForgetManifest leaves its objects as they are.
	ForgetManifest(ctx context.Context, name string) error
	// DeleteAbandonedServices deletes nothing, and returns an *UnapprovedError, if any of those losses is not approved.
	DeleteAbandonedServices(ctx context.Context, approval Approval) error
}

// ManifestRequest is a manifest as it should be.
type ManifestRequest struct {
	Name string
	// YAML is a stream of objects. Those that name no namespace go into "default".
	YAML        []byte
	Fingerprint string
	Approval    Approval
}

// Manifest is a set of objects that was applied.
type Manifest struct {
	Name string
	// Fingerprint is empty unless the last apply was completed.
	Fingerprint string
	Objects     []Object
	// Kept are no longer in the manifest, but were not pruned, since that would be a loss.
	Kept []Object
}

// Object identifies a Kubernetes object.
type Object struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

func (o Object) String() string {
	if o.Namespace == "" {
		return o.Kind + " " + o.Name
	}
	return o.Kind + " " + o.Namespace + "/" + o.Name
}

// HoldsData reports whether deleting the object may delete a volume, or objects that others made.
func (o Object) HoldsData() bool {
	switch o.Kind {
	case "PersistentVolumeClaim", "PersistentVolume", "Namespace", "CustomResourceDefinition":
		return true
	}
	return false
}
