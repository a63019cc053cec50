package dedup

import (
	"time"

	"github.com/ferry/ferry/internal/lazy"
)

// lease is a claim whose handler is running, and that handler's context.
type lease struct {
	ctx   lazy.Context
	claim Claim

	// The renewer owns these.
	confirmed time.Duration
	index     int
}
