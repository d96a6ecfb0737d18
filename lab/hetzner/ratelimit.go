package hetzner

import (
	"net/http"
	"strconv"
	"time"

	"golang.org/x/time/rate"
)

const requestsPerHour = 3600

// budget is a project's rate limit: a bucket that refills evenly in an hour.
// The zero budget has no limit.
type budget struct{ bucket *rate.Limiter }

func newBudget(perHour int) budget {
	if perHour < 0 {
		return budget{}
	}
	return budget{rate.NewLimiter(rate.Limit(float64(perHour)/time.Hour.Seconds()), perHour)}
}

// spend takes one request from the budget, and describes what is left.
func (b budget) spend(header http.Header) bool {
	if b.bucket == nil {
		return true
	}
	allowed := b.bucket.Allow()
	left := b.bucket.Tokens()
	untilFull := (float64(b.bucket.Burst()) - left) / float64(b.bucket.Limit())
	header.Set("RateLimit-Limit", strconv.Itoa(b.bucket.Burst()))
	header.Set("RateLimit-Remaining", strconv.Itoa(int(left)))
	header.Set("RateLimit-Reset", strconv.FormatInt(time.Now().Unix()+int64(untilFull)+1, 10))
	return allowed
}

// drain leaves no request for d.
func (b budget) drain(d time.Duration) {
	b.bucket.AllowN(time.Now(), int(b.bucket.Tokens()))
	for owed := int(d.Seconds() * float64(b.bucket.Limit())); owed > 0; owed-- {
		b.bucket.Reserve()
	}
}
