package clusterstate

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/base/jobs"
	"github.com/hkctl/hkctl/controller/internal/model/finding"
	hkctlv1 "github.com/hkctl/hkctl/proto/hkctl/v1"
)

// jobTimeout is a last resort. The calls that a job makes have shorter ones, with better messages.
const jobTimeout = 2 * time.Hour

const maxEvidence = 10

// Jobs are a loop's slow calls. The loops wake when one ends, and failures become findings.
type Jobs struct {
	*jobs.Set
	otherwise finding.Kind
}

// NewJobs returns jobs that end with the context. An error with no finding is reported as the given kind.
func (s *Shared) NewJobs(ctx context.Context, otherwise finding.Kind) Jobs {
	permanent := func(err error) bool { return finding.Explain(err, otherwise).Blocks() }
	return Jobs{Set: jobs.New(ctx, s.Observed.Wake, permanent), otherwise: otherwise}
}

// Once is the set's, with a deadline. Work that may rightly take longer calls the set's own.
func (j Jobs) Once(name, version string, work func(context.Context) error) bool {
	return j.Set.Once(name, version, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, jobTimeout)
		defer cancel()
		return work(ctx)
	})
}

// Findings returns why jobs failed: the first of each code, since one cause may fail a thousand, with the next few as its evidence.
// A first failure that a retry may cure is left out.
func (j Jobs) Findings() finding.List {
	var all finding.List
	for _, failure := range j.Failures() {
		found := finding.Explain(failure.Err, j.otherwise)
		if failure.Tries == 1 && !found.Blocks() {
			continue
		}
		for _, f := range found {
			i := slices.IndexFunc(all, func(known *hkctlv1.Finding) bool { return known.GetCode() == f.GetCode() })
			if i < 0 {
				all = append(all, proto.CloneOf(f))
			} else if first, also := all[i], "also: "+f.GetMessage(); f.GetMessage() != first.GetMessage() && len(first.GetEvidence()) < maxEvidence && !slices.Contains(first.GetEvidence(), also) {
				first.Evidence = append(first.Evidence, also)
			}
		}
	}
	return all
}
