package api

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/hkctl/hkctl/controller/internal/model/redact"
)

// forCaller returns a reply as the caller may see it. A viewer gets none of the cluster file's free text.
func forCaller[M proto.Message](ctx context.Context, s *clusterService, reply M) M {
	if kind, _, _ := callerOf(ctx).standing(s.Store.View(), time.Now()); kind == admin || kind == peer {
		return reply
	}
	return redact.Withhold(s.Redactor.Withholder(), reply)
}
