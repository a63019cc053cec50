package builtin

import (
	"fmt"
	"math"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// Options are the limits of a broker. Sizes count as [driver.Record.Size] does.
type Options struct {
	// MaxBytes is how much may wait in one destination of a broker in memory
	// before Send waits too.
	MaxBytes int
	// LiveBytes is how much may wait for one live subscriber or inbox before
	// the oldest is dropped.
	LiveBytes int
	// A topic keeps a message that no group needs, for replay, while it is
	// younger than Retention and among the newest RetentionBytes.
	Retention      time.Duration
	RetentionBytes int
}

// WithURL returns o, overridden by the options of a URL.
func (o Options) WithURL(cfg *driver.Config) (Options, error) {
	o.MaxBytes = cfg.Int("max_bytes", o.MaxBytes, 1, math.MaxInt)
	o.LiveBytes = cfg.Int("live_bytes", o.LiveBytes, 1, math.MaxInt)
	o.Retention = cfg.Duration("retention", o.Retention, 0)
	o.RetentionBytes = cfg.Int("retention_bytes", o.RetentionBytes, 0, math.MaxInt)
	return o, cfg.Err()
}

// agreeWith returns an error if a URL asks for other options than o.
func (o Options) agreeWith(cfg *driver.Config) error {
	wanted, err := o.WithURL(cfg)
	if err != nil || wanted == o {
		return err
	}
	has := fmt.Sprintf("live_bytes=%d&retention=%v&retention_bytes=%d", o.LiveBytes, o.Retention, o.RetentionBytes)
	if o.MaxBytes != 0 {
		has = fmt.Sprintf("max_bytes=%d&%s", o.MaxBytes, has)
	}
	return fmt.Errorf("%w URL: this process already has the broker with %s; give the same values or none", driver.ErrInvalid, has)
}
