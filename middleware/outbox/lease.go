package outbox

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
)

// leadership is a relay's turn at the table. It only prevents duplicates: order
// does not depend on it, since no relay sends a message until the earlier ones of
// its key are confirmed.
type leadership struct {
	table  *table
	holder string
	length time.Duration
	// asked is when the lease was last asked for with success, or nil.
	asked atomic.Pointer[time.Time]
}

func newLeadership(t *table, length time.Duration) *leadership {
	return &leadership{table: t, holder: core.NewID(), length: length}
}

// held may be called from any goroutine.
func (l *leadership) held() bool { return l.younger(l.length) }

func (l *leadership) younger(age time.Duration) bool {
	asked := l.asked.Load()
	return asked != nil && time.Since(*asked) < age
}

// keep takes or renews the lease as needed, and reports whether this relay leads.
func (l *leadership) keep(ctx context.Context) (bool, error) {
	if l.younger(l.length / 3) {
		return true, nil
	}
	asked := time.Now()
	leads, err := l.table.lead(ctx, l.holder, l.length)
	switch {
	case err != nil:
		return false, err
	case leads:
		l.asked.Store(&asked)
	default:
		l.asked.Store(nil)
	}
	return leads, nil
}

// standby is how long a relay waits before it asks for the lease again.
func (l *leadership) standby() time.Duration { return min(l.length/10, time.Second) }

func (l *leadership) resign(ctx context.Context) error {
	l.asked.Store(nil)
	return l.table.resign(ctx, l.holder)
}
