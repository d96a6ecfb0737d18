package helm

import (
	"errors"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/hkctl/hkctl/controller/kube"
)

// marked is an error that errors.Is also takes for one of package kube's, with its text unchanged.
type marked struct{ kind, cause error }

func mark(kind, cause error) error { return marked{kind: kind, cause: cause} }

func (m marked) Error() string   { return m.cause.Error() }
func (m marked) Unwrap() []error { return []error{m.kind, m.cause} }

// classify marks an error of Helm's. With rendering set, Helm stopped before it
// changed anything although the API server answered, so the chart itself refused.
func classify(err error, rendering bool) error {
	if classified := Classify(err); errors.Is(classified, kube.ErrUnknownKind) || errors.Is(classified, kube.ErrRejected) {
		return classified
	}
	if _, fromServer := errors.AsType[*apierrors.StatusError](err); rendering && !fromServer {
		return mark(kube.ErrRejected, err)
	}
	return err
}

// Classify marks an error of applying objects as kube.ErrUnknownKind or kube.ErrRejected, if it is either.
func Classify(err error) error {
	if err == nil {
		return nil
	}
	// kubectl's builder keeps only the text of the first, and the API server
	// answers the second, a field of the wrong name or type, with a plain 500.
	text := err.Error()
	switch {
	case meta.IsNoMatchError(err) || strings.Contains(text, "no matches for kind"):
		return mark(kube.ErrUnknownKind, err)
	case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err) ||
		strings.Contains(text, "failed to create typed patch object"):
		return mark(kube.ErrRejected, err)
	default:
		return err
	}
}
