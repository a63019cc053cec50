// Package file registers file://, the built-in broker on disk.
//
//	import _ "github.com/ferry/ferry/drivers/builtin/file"
//
// "file:///var/lib/app/bus" and "file:./bus" name a folder. The buses of one
// process share it, and a second process is refused.
package file

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/builtin"
	"github.com/ferry/ferry/drivers/builtin/internal/store"
)

var (
	// ErrDamaged means that stored data is missing or is not as it was written.
	ErrDamaged = store.ErrDamaged
	// ErrDiskFull means that a publish was refused to keep the disk's last free
	// space for consumers. Publishing works again once there is room.
	ErrDiskFull = errors.New("the disk is full")
)

var opened builtin.Registry

func init() {
	driver.Register("file", driver.Scheme{
		Options: []string{"live_bytes", "retention", "retention_bytes"},
		Open:    openURL,
	})
}

// DefaultOptions returns the options of a URL that sets none.
func DefaultOptions() builtin.Options {
	return builtin.Options{LiveBytes: 32 << 20, Retention: 24 * time.Hour, RetentionBytes: 64 << 20}
}

func openURL(ctx context.Context, cfg *driver.Config) (driver.Driver, error) {
	options, err := DefaultOptions().WithURL(cfg)
	if err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	dir := cfg.Path
	if rest := strings.TrimPrefix(dir, "/"); filepath.VolumeName(rest) != "" {
		dir = rest // file:///C:/bus
	}
	if dir, err = resolve(dir); err != nil {
		return nil, err
	}
	return opened.Driver(dir, cfg, func() (*builtin.Broker, error) { return openBroker(vfs.Default, dir, options, cfg.Logger) })
}

// resolve creates a folder, and returns the one name that all paths to it share.
func resolve(dir string) (string, error) {
	if dir == "" {
		return "", fmt.Errorf("%w URL: name a folder, as in file:///var/lib/app/bus or file:./bus", driver.ErrInvalid)
	}
	dir, err := filepath.Abs(dir)
	if err == nil {
		err = makeFolder(vfs.Default, dir)
	}
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return "", fmt.Errorf("ferry: cannot use the store's folder: %w", err)
	}
	return dir, nil
}

func openBroker(fs vfs.FS, dir string, options builtin.Options, logger *slog.Logger) (*builtin.Broker, error) {
	s, err := openStore(fs, dir, logger)
	if err != nil {
		return nil, fmt.Errorf("ferry: cannot open the store in %q: %w", dir, err)
	}
	b, err := builtin.Load(s, options)
	if err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("ferry: cannot open the store in %q: %w", dir, err)
	}
	return b, nil
}
