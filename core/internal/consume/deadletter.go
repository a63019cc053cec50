package consume

import (
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

// The headers of a dead letter.
const (
	HeaderDeadOrigin   = "ferry-dead-origin"
	HeaderDeadAttempts = "ferry-dead-attempts"
	HeaderDeadReason   = "ferry-dead-reason"
)

const (
	maxReason     = 512
	reasonExpired = "expired"
	reasonFormat  = "the message has a newer wire format than this program knows"
)

// revived returns a copy of r with no trace of failures or waits.
func revived(r *driver.Record) *driver.Record {
	fresh := *r
	fresh.Attempts, fresh.Due, fresh.Release, fresh.Shard = 0, 0, 0, 0
	fresh.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h driver.Header) bool {
		return h.Name == HeaderDeadOrigin || h.Name == HeaderDeadAttempts || h.Name == HeaderDeadReason
	})
	return &fresh
}

func deadLetterOf(it *Item, origin, reason string) *driver.Record {
	if len(reason) > maxReason {
		reason = reason[:maxReason-3] + "..."
	}
	dead := revived(it.Record)
	dead.Headers = append(dead.Headers,
		driver.Header{Name: HeaderDeadOrigin, Value: origin},
		driver.Header{Name: HeaderDeadAttempts, Value: strconv.Itoa(int(it.Failures))},
		driver.Header{Name: HeaderDeadReason, Value: strings.ToValidUTF8(reason, "?")},
	)
	return dead
}
