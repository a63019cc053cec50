// Package mem registers mem://, the built-in broker in memory.
//
//	import _ "github.com/ferry/ferry/drivers/builtin/mem"
//
// "mem://" is private to its bus. "mem://name" is shared by all buses of the
// process that give the name, and keeps its data while none is open.
package mem

import (
	"context"
	"time"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin"
)

// Retention is small because the garbage collector walks all that is retained.
var defaults = builtin.Options{MaxBytes: 128 << 20, LiveBytes: 32 << 20, Retention: time.Hour, RetentionBytes: 1 << 20}

var named builtin.Registry

func init() {
	driver.Register("mem", driver.Scheme{
		Options: []string{"max_bytes", "live_bytes", "retention", "retention_bytes"},
		Open:    open,
	})
}

func open(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
	options, err := defaults.WithURL(cfg)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if cfg.Path == "" {
		return builtin.New(options).Own(cfg), nil
	}
	return named.Driver(cfg.Path, cfg, func() (*builtin.Broker, error) { return builtin.New(options), nil })
}
