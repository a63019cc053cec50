// Package ferrytest is for testing code that uses Ferry. Its bus is the real
// engine on mem://, with a way to wait for it and to make it fail.
//
// It works under testing/synctest, where a day's delay takes milliseconds.
package ferrytest

import (
	"context"
	"errors"
	"log/slog"
	"testing"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/internal/names"
	_ "github.com/ferry/ferry/drivers/builtin/mem" // The backend of every test bus.
)

// Bus is a [core.Bus] with a broker of its own.
type Bus struct {
	*core.Bus
	tap *tap
}

// New returns a bus that logs to the test, and is closed when that ends.
func New(t testing.TB, opts ...core.Option) *Bus {
	t.Helper()
	log := core.WithLogger(slog.New(slog.NewTextHandler(t.Output(), nil)))
	b, err := Open(t.Context(), append([]core.Option{log}, opts...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := b.Close(context.Background()); err != nil {
			t.Errorf("closing the bus: %v", err)
		}
	})
	return b
}

// Open is [New] for where there is no test at hand.
func Open(ctx context.Context, opts ...core.Option) (*Bus, error) {
	b := &Bus{tap: newTap()}
	var err error
	b.Bus, err = core.Open(ctx, "mem://", append(opts[:len(opts):len(opts)], core.WithDriverWrapper(b.tap.wrap))...)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// FailNextPublish makes the broker refuse what it is next sent for a
// destination, with an error that wraps err. Calls that are made at the same time
// may share a round trip, and then fail together.
func (b *Bus) FailNextPublish(to core.Destination, err error) {
	b.tap.plan(destinationOf(to), fault{refusal: driver.Refused(err)})
}

// DuplicateNextPublish makes the broker store twice what it is next sent for a
// destination, as it may when a confirmation is lost.
func (b *Bus) DuplicateNextPublish(to core.Destination) {
	b.tap.plan(destinationOf(to), fault{duplicate: true})
}

func destinationOf(to core.Destination) driver.Destination {
	src, _ := names.Parse(core.NameOf(to)) // Publish reports a bad name.
	return src.Destination
}

var errDisconnected = errors.New("ferrytest: disconnected")

// Disconnect cuts the bus off until Reconnect. It returns once running handlers
// are cancelled. What is not acked will be delivered again, and publishes wait.
func (b *Bus) Disconnect() { b.tap.disconnect() }

// Reconnect lets the bus reach its broker again.
func (b *Bus) Reconnect() { b.tap.reconnect() }
