package core

import (
	"cmp"
	"math/rand/v2"
	"time"
)

// Forever is the [Backoff.Attempts] that never gives up.
const Forever = -1

// Backoff says how often a message is tried, and how long it waits in between.
// The wait doubles from Initial up to Max, and varies by a fifth.
type Backoff struct {
	// Attempts counts the first one too. The default is 10.
	Attempts int
	// Initial is 1 second by default, and Max 5 minutes.
	Initial, Max time.Duration
}

// WithDefaults returns b with its zero fields filled in.
func (b Backoff) WithDefaults() Backoff {
	b.Attempts = cmp.Or(b.Attempts, 10)
	if b.Max <= 0 {
		b.Max = max(5*time.Minute, b.Initial)
	}
	if b.Initial <= 0 {
		b.Initial = min(time.Second, b.Max)
	}
	return b
}

// Delay returns the wait after the given number of failed attempts.
func (b Backoff) Delay(failedAttempts int) time.Duration {
	b = b.WithDefaults()
	limit := min(b.Max, MaxDelay)
	d := min(b.Initial, limit)
	for n := 1; n < failedAttempts && d < limit; n++ {
		d *= 2
	}
	most := min(d+d/5, limit)
	return most - rand.N(most/6+1)
}

func (b Backoff) check() error {
	switch {
	case b.Attempts < Forever:
		return invalid("Backoff.Attempts is %d; it must be positive, 0 for the default, or Forever", b.Attempts)
	case b.Initial < 0 || b.Max < 0:
		return invalid("a Backoff cannot wait for a negative time")
	case b.Max > 0 && b.Initial > b.Max:
		return invalid("Backoff.Initial (%v) is more than Backoff.Max (%v)", b.Initial, b.Max)
	}
	return nil
}
